-- One row per process and GPU on which much is held outside the allocator, or more and more.
-- Growth is sought between the first step and the last, since starting up loads kernels.
CREATE TABLE _outside_totals AS
WITH steps_done AS (
    SELECT process_id, ts_ns, max(step) AS step FROM windows WHERE at_step GROUP BY ALL
),
training AS (
    SELECT process_id, min(ts_ns) AS from_ns, max(ts_ns) AS until_ns FROM steps_done GROUP BY ALL
),
samples AS (
    SELECT
        l.*, step,
        l.bytes - lag(l.bytes) OVER (own ORDER BY l.ts_ns) AS rise,
        l.ts_ns > min(l.ts_ns) OVER own + (max(l.ts_ns) OVER own - min(l.ts_ns) OVER own) // 2 AS is_late
    FROM _outside_samples l
    LEFT JOIN training USING (process_id)
    ASOF LEFT JOIN steps_done s ON s.process_id = l.process_id AND l.ts_ns >= s.ts_ns
    WHERE coalesce(l.ts_ns BETWEEN from_ns AND until_ns, true)
    WINDOW own AS (PARTITION BY l.process_id, device)
),
trends AS (
    SELECT
        process_id, device,
        count(rise) FILTER (is_late) >= _outside_limits().least_rises AS has_late_samples,
        count(*) FILTER (rise >= _outside_limits().rise_bytes AND NOT is_late) >= _outside_limits().least_rises AS rose_early,
        sum(rise)::BIGINT AS growth_bytes,
        growth_bytes // nullif(max(step) - min(step), 0) AS bytes_per_step,
        (growth_bytes * 1e9 / nullif(max(ts_ns) - min(ts_ns), 0))::BIGINT AS bytes_per_second,
        growth_bytes >= _outside_limits().least_growth_bytes
            AND count(*) FILTER (rise >= _outside_limits().rise_bytes AND is_late) >= _outside_limits().least_rises
            AND sum(rise) FILTER (is_late) >= _outside_limits().least_late_share * sum(rise) FILTER (NOT is_late) AS rose_late
    FROM samples
    GROUP BY process_id, device
)
SELECT
    process_id, rank, device, gpu_id, total_bytes, outside_bytes, growth_bytes, bytes_per_step, bytes_per_second,
    -- One early rise can be a single jump, or many between samples that are far apart.
    CASE WHEN rose_late AND rose_early THEN true WHEN NOT rose_late AND has_late_samples THEN false END AS grows
FROM (SELECT process_id, rank, device, gpu_id, max(bytes) AS outside_bytes FROM _outside_samples GROUP BY ALL)
LEFT JOIN trends USING (process_id, device)
JOIN (SELECT gpu_id, total_bytes FROM _gpus) USING (gpu_id)
WHERE grows OR outside_bytes >= least(_outside_limits().least_bytes, _outside_limits().gpu_share * total_bytes)
