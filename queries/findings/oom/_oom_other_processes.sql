-- Who else held the GPU at each OOM whose live blocks are known, by the nearest NVML sample. What the job's other
-- allocators had reserved is known for the time of the OOM itself.
--
-- Where NVML gives no size for one of the job's processes, the GPU's remainder can be the job's own. Only what was in
-- use before the job first touched the GPU is then blamed on other processes, and the rest is unexplained.
CREATE TABLE _oom_other_processes AS
WITH sampled AS (
    SELECT oom_id, process_id AS failing_id, gpu_id, ts_ns AS failed_ns, _nearest_sample(gpu_id, ts_ns) AS ts_ns
    FROM ooms
    WHERE oom_id IN (SELECT oom_id FROM _moments)
),
allocators AS (
    SELECT oom_id, process_id, rank, device, allocated, reserved
    FROM (
        FROM sampled JOIN _devices USING (gpu_id) JOIN _process_ends USING (process_id)
        WHERE process_id <> failing_id AND failed_ns <= ended_ns
    ) p
    ASOF JOIN (SELECT *, ts_ns AS failed_ns FROM _allocator_totals WHERE reserved IS NOT NULL) USING (process_id, ordinal, failed_ns)
),
entries AS (
    SELECT oom_id, process_id, rank, device, part, bytes
    FROM gpu_ledger
    JOIN sampled USING (gpu_id, ts_ns)
    WHERE part NOT IN ('tensors', 'cache') OR (oom_id, process_id) NOT IN (SELECT (oom_id, process_id) FROM allocators)
    UNION ALL
    SELECT oom_id, process_id, rank, device, unnest(['tensors', 'cache']), unnest([allocated, reserved - allocated])
    FROM allocators
),
parts AS (
    SELECT
        oom_id, s.gpu_id, ts_ns, l.rank, part, bytes,
        CASE
            WHEN l.process_id = failing_id THEN 'own'
            WHEN l.process_id IS NULL THEN if(part = 'foreign', 'foreign', 'nobody')
            WHEN stray THEN 'stray'
            ELSE 'peer'
        END AS used_by
    FROM entries l
    JOIN sampled s USING (oom_id)
    LEFT JOIN devices d ON d.process_id = l.process_id AND d.device = l.device
),
totals AS (
    SELECT
        oom_id, gpu_id, ts_ns,
        sum(if(used_by = 'stray', bytes, 0))::BIGINT AS stray_bytes,
        list_sort(list_distinct(list(if(used_by = 'stray', rank, NULL)))) AS stray_ranks,
        sum(if(used_by = 'peer', bytes, 0))::BIGINT AS peer_bytes,
        sum(if(used_by = 'peer' AND part = 'cache', bytes, 0))::BIGINT AS peer_cached_bytes,
        list_sort(list_distinct(list(if(used_by = 'peer', rank, NULL)))) AS peer_ranks,
        -sum(if(used_by = 'own' AND part = 'unmapped', bytes, 0))::BIGINT AS unmapped_bytes,
        sum(if(used_by = 'foreign', bytes, 0)) AS named_bytes,
        sum(if(used_by = 'nobody', bytes, 0)) AS remainder_bytes
    FROM parts
    GROUP BY ALL
)
SELECT
    oom_id, stray_bytes, stray_ranks, peer_bytes, peer_cached_bytes, peer_ranks, unmapped_bytes,
    if(lacks_sizes, greatest(remainder_bytes - coalesce(earlier_bytes, 0), 0), 0)::BIGINT AS unexplained_bytes,
    greatest(named_bytes + remainder_bytes - unexplained_bytes, 0)::BIGINT AS foreign_bytes
FROM totals
LEFT JOIN (SELECT DISTINCT gpu_id, ts_ns, true AS lacks_sizes FROM _sample_usage WHERE used_bytes IS NULL) USING (gpu_id, ts_ns)
LEFT JOIN _use_before_job USING (gpu_id)
