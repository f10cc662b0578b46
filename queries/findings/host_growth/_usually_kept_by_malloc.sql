-- The freed memory that malloc can keep in a healthy job. What one step's tensors give back, the next step's take again,
-- unless they are larger. So it can keep far more for each byte by which their peak rose after warm-up.
CREATE TABLE _usually_kept_by_malloc AS
SELECT
    process_id,
    greatest(
        128 << 20,
        2 * max(peak_bytes)
            + _growth_limits().most_kept_factor * coalesce(max(peak_bytes) - max(peak_bytes) FILTER (ts_ns <= from_ns), 0)
    ) AS usual_bytes
FROM _processes
LEFT JOIN _after_warm_up USING (process_id)
LEFT JOIN (SELECT process_id, ts_ns, peak_bytes FROM windows WHERE device = 'cpu') USING (process_id)
GROUP BY process_id
