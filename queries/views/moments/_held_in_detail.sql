-- The live blocks at each moment, with every column that a question can filter or group by.
CREATE VIEW _held_in_detail AS
WITH live_blocks AS (FROM _held WHERE NOT deferred)
FROM _with_details(live_blocks)
