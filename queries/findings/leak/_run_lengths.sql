-- Whether each process ran long enough for a leak to show: in steps, or with no optimizer, in iterations.
CREATE TABLE _run_lengths AS
WITH repeats AS (
    -- Building a deep model takes many windows too, and repeats nothing.
    SELECT process_id, coalesce(median(blocks) FILTER (module IS NOT NULL), max(blocks - live_blocks)) AS iterations
    FROM site_stats
    GROUP BY process_id
)
SELECT
    process_id,
    max(step) AS steps,
    coalesce(any_value(iterations), 0) AS passes,
    if(steps > 0, steps + 1, least(passes, count(DISTINCT window_id) FILTER (period = 'tail')))
        >= _leak_limits().least_iterations AS sufficient
FROM _peaks
LEFT JOIN _window_positions USING (process_id)
LEFT JOIN repeats USING (process_id)
GROUP BY process_id
