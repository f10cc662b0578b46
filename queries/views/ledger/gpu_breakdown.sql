-- One ledger per GPU in use: its representative sample, or without NVML, what is known at its joint peak.
-- Other columns are as in gpu_ledger.
CREATE TABLE gpu_breakdown AS
WITH in_use AS (
    SELECT gpu_id, ts_ns FROM gpu_samples SEMI JOIN _peak_usage USING (gpu_id) WHERE representative
),
unsampled AS (
    SELECT
        u.gpu_id, g.host, g.gpu_uuid, _time(u.ts_ns) AS ts_ns, u.process_id, u.rank, u.device,
        unnest(['tensors', 'cache', 'context', 'libraries']) AS part,
        unnest([allocated_bytes, reserved_bytes - allocated_bytes, context_bytes, library_bytes]) AS bytes,
        unnest([NOT exact, NOT exact, context_estimated, library_estimated]) AS estimated
    FROM _peak_usage u
    LEFT JOIN moments m ON m.moment = 'gpu_peak' AND m.process_id = u.process_id AND m.device = u.device
    LEFT JOIN _gpus g ON g.gpu_id = u.gpu_id
    ANTI JOIN in_use ON in_use.gpu_id = u.gpu_id
)
SELECT
    gpu_id, host, gpu_uuid,
    ts_ns,  -- the time of the sample or of the peak
    process_id, rank, device, pid, part, bytes, estimated, matched_by,
    source  -- nvml, or allocator where there is no sample
FROM (
    SELECT *, 'nvml' AS source FROM gpu_ledger SEMI JOIN in_use USING (gpu_id, ts_ns)
    UNION ALL BY NAME
    SELECT *, 'allocator' AS source FROM unsampled WHERE bytes IS NOT NULL
)
ORDER BY gpu_id, process_id, part
