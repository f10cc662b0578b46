-- The holders, and the blocks that were freed but that another stream still uses (deferred).
CREATE VIEW _held AS
SELECT b.*, host, rank, ts_ns, oom_id, exact
FROM _describe_blocks(_moment_blocks) b
LEFT JOIN moments USING (moment_id)
