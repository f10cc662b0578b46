-- What else a GPU held at its peak, beside one process's allocator. A context grows as kernels are loaded, which
-- shows as what NVML has of the job's processes beyond their known parts. The sample nearest to the peak may come
-- before some of them, so the first one after it counts too.
WITH peak AS (
    FROM gpu_peaks WHERE gpu_id = $gpu_id
),
samples AS (
    SELECT gpu_id, sample_ns AS ts_ns, true AS is_nearest FROM peak
    UNION ALL
    SELECT gpu_id, min(s.ts_ns), false FROM gpu_samples s JOIN peak USING (gpu_id)
    WHERE settled AND s.ts_ns >= peak.ts_ns
    GROUP BY gpu_id
),
growth AS (
    SELECT
        greatest(sum(bytes) FILTER (is_nearest), 0) AS near_bytes,
        greatest(sum(bytes) FILTER (NOT is_nearest), near_bytes) AS grown_bytes
    FROM gpu_ledger
    JOIN samples USING (gpu_id, ts_ns)
    WHERE part = 'unattributed' AND process_id IS NOT NULL AND NOT estimated
)
SELECT
    (context_bytes + coalesce(library_bytes, 0) + grown_bytes - coalesce(unmapped_bytes, 0))::BIGINT AS overhead_bytes,
    coalesce((SELECT sum(reserved_bytes) FROM _peak_usage WHERE gpu_id = $gpu_id AND process_id <> $process_id), 0)::BIGINT
        AS peer_bytes,
    (coalesce(foreign_bytes, 0) + greatest(unattributed_bytes - near_bytes, 0))::BIGINT AS foreign_bytes
FROM peak, growth
