-- The live blocks at each moment, with every column that a question can filter or group by.
CREATE VIEW _live_blocks AS
WITH live_blocks AS (FROM _live_and_deferred_blocks WHERE NOT deferred)
FROM _with_details(live_blocks)
