-- When each process first and last allocated in a forward and in a backward pass, and when it last did real work.
CREATE TABLE _activity AS
SELECT
    process_id,
    min(first_ns) FILTER (phase = 'forward') AS first_forward_ns,
    max(last_ns) FILTER (phase = 'forward') AS last_forward_ns,
    min(first_ns) FILTER (phase = 'backward') AS first_backward_ns,
    max(last_ns) FILTER (phase = 'backward') AS last_backward_ns,
    max(last_ns) FILTER (gpu_id IS NOT NULL OR phase <> 'other') AS last_work_ns
FROM site_stats
GROUP BY ALL
