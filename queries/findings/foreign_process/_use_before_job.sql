-- When the job first touched each GPU, and how much of it was in use just before.
CREATE TABLE _use_before_job AS
WITH first_use AS (
    SELECT gpu_id, min(start_ns) AS first_ns FROM driver_calls GROUP BY ALL
)
SELECT gpu_id, first_ns, arg_max(used_bytes, ts_ns) FILTER (ts_ns <= first_ns) AS earlier_bytes
FROM first_use
LEFT JOIN gpu_samples USING (gpu_id)
GROUP BY gpu_id, first_ns
