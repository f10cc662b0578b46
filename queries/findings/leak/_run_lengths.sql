-- Whether each process ran long enough for a leak to show: ten steps, or with no optimizer, ten iterations.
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
    coalesce(if(
        steps > 0, steps >= 9, count(DISTINCT window_id) FILTER (period = 'tail') >= 10 AND any_value(iterations) >= 10
    ), false) AS sufficient
FROM _peaks
LEFT JOIN _window_positions USING (process_id)
LEFT JOIN repeats USING (process_id)
GROUP BY process_id
