-- The growth of the leaking call sites, measured again between two steps.
CREATE MACRO _leaks_in_steps(earliest, latest) AS TABLE
WITH bounds AS (
    SELECT
        process_id, device, min(window_id) AS first_window, max(window_id) AS last_window,
        min(step) - 1 AS from_step, max(step) - 1 AS to_step, max(ts_ns) - min(ts_ns) AS elapsed_ns
    FROM windows
    WHERE at_step AND _within(step - 1, earliest, latest)
    GROUP BY ALL
    HAVING to_step > from_step
),
measured AS (
    SELECT
        process_id, device, site_id, from_step, to_step, elapsed_ns,
        arg_max(floor_bytes, window_id)
            - coalesce(arg_max(floor_bytes, window_id) FILTER (window_id <= first_window), 0) AS grown,
        arg_max(floor_blocks, window_id)
            - coalesce(arg_max(floor_blocks, window_id) FILTER (window_id <= first_window), 0) AS added
    FROM site_totals
    JOIN bounds USING (process_id, device)
    WHERE window_id <= last_window
    GROUP BY ALL
)
SELECT _leaks.* REPLACE (
    grown AS growth_bytes, added AS growth_blocks, from_step AS first_step, to_step AS last_step,
    grown / (to_step - from_step) AS bytes_per_step, grown * 1e9 / nullif(elapsed_ns, 0) AS bytes_per_second
)
FROM _leaks
JOIN measured USING (process_id, device, site_id)
WHERE grown > 0
