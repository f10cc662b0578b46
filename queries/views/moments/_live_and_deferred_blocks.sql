-- The live blocks at each moment, and the blocks that were freed but that another stream still uses (deferred).
CREATE VIEW _live_and_deferred_blocks AS
WITH held_blocks AS (SELECT b.*, host, rank FROM _moment_blocks b LEFT JOIN _processes USING (process_id))
FROM _describe_blocks(held_blocks)
