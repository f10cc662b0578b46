-- What else a GPU held at its peak, beside one process's allocator. A context grows as kernels are loaded, which
-- shows as what NVML has of the job's processes beyond their known parts.
WITH growth AS (
    SELECT greatest(coalesce(sum(bytes), 0), 0) AS grown_bytes
    FROM gpu_ledger
    JOIN (SELECT gpu_id, sample_ns AS ts_ns FROM gpu_peaks WHERE gpu_id = $gpu_id) USING (gpu_id, ts_ns)
    WHERE part = 'unattributed' AND process_id IS NOT NULL AND NOT estimated
)
SELECT
    (context_bytes + coalesce(library_bytes, 0) + grown_bytes)::BIGINT AS overhead_bytes,
    coalesce((SELECT sum(reserved_bytes) FROM _peak_usage WHERE gpu_id = $gpu_id AND process_id <> $process_id), 0)::BIGINT
        AS peer_bytes,
    (coalesce(foreign_bytes, 0) + greatest(unattributed_bytes - grown_bytes, 0))::BIGINT AS foreign_bytes
FROM gpu_peaks, growth
WHERE gpu_id = $gpu_id
