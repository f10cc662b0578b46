-- When each process was under way. Imports and first calls take memory too, so the first steps, or with no steps the
-- first quarter, are left out.
CREATE TABLE _working_spans AS
WITH stepping AS (
    SELECT
        process_id, max(step) > 0 AS by_step,
        min(ts_ns) FILTER (at_step AND step >= _growth_limits().first_step) AS first_step_ns,
        max(ts_ns) FILTER (at_step) AS last_step_ns
    FROM windows
    GROUP BY ALL
),
running_models AS (
    SELECT process_id, min(first_ns) AS first_ns, max(last_ns) AS last_ns FROM site_stats WHERE phase = 'forward' GROUP BY ALL
)
SELECT
    process_id, by_step,
    if(by_step, first_step_ns, first_ns + (last_ns - first_ns) // 4) AS from_ns,
    if(by_step, last_step_ns, last_ns) AS until_ns
FROM stepping
LEFT JOIN running_models USING (process_id)
