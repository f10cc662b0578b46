-- The holders, with all that a question can select or group them by.
CREATE VIEW _held_in_detail AS
WITH live_blocks AS (FROM _held WHERE NOT deferred)
FROM _with_details(live_blocks)
