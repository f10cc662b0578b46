-- When each process was past its warm-up. Imports and first calls take memory too, so the first steps, or with no steps the
-- first quarter, are left out.
CREATE TABLE _after_warm_up AS
WITH stepping AS (
    SELECT
        process_id, max(step) > 0 AS by_step,
        min(ts_ns) FILTER (at_step AND step >= _growth_limits().first_step) AS first_step_ns,
        max(ts_ns) FILTER (at_step) AS last_step_ns
    FROM windows
    GROUP BY ALL
)
SELECT
    process_id, by_step,
    if(by_step, first_step_ns, first_forward_ns + ((last_forward_ns - first_forward_ns) * _growth_limits().warm_up_share)::BIGINT) AS from_ns,
    if(by_step, last_step_ns, last_forward_ns) AS until_ns
FROM stepping
LEFT JOIN _activity USING (process_id)
