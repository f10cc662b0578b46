-- Who else held the GPU at each OOM that has a moment, by the nearest NVML sample.
CREATE TABLE _oom_neighbours AS
WITH sampled AS (
    SELECT oom_id, process_id AS failing_id, gpu_id, _sample_near(gpu_id, ts_ns) AS ts_ns
    FROM moments
    WHERE moment = 'oom'
),
parts AS (
    SELECT
        oom_id, l.rank, bytes,
        CASE
            WHEN l.process_id = failing_id THEN if(part IN ('tensors', 'cache'), 'allocator', 'overhead')
            WHEN l.process_id IS NULL THEN 'foreign'
            WHEN stray THEN 'stray'
            ELSE 'peer'
        END AS holder
    FROM gpu_ledger l
    JOIN sampled USING (gpu_id, ts_ns)
    LEFT JOIN devices d ON d.process_id = l.process_id AND d.device = l.device
)
SELECT
    oom_id,
    sum(if(holder = 'stray', bytes, 0))::BIGINT AS stray_bytes,
    list_sort(list_distinct(list(if(holder = 'stray', rank, NULL)))) AS stray_ranks,
    sum(if(holder = 'peer', bytes, 0))::BIGINT AS peer_bytes,
    list_sort(list_distinct(list(if(holder = 'peer', rank, NULL)))) AS peer_ranks,
    greatest(sum(if(holder = 'foreign', bytes, 0)), 0)::BIGINT AS foreign_bytes,
    greatest(sum(if(holder = 'overhead', bytes, 0)), 0)::BIGINT AS overhead_bytes
FROM parts
GROUP BY oom_id
