-- The memory breakdown of each GPU in use: the rows of `gpu_ledger` for the sample that `gpu_samples` marks as
-- `representative`, or without NVML, what is known at the GPU's peak.
-- Other columns are as in gpu_ledger.
CREATE TABLE gpu_breakdown AS
WITH in_use AS (
    SELECT gpu_id, ts_ns FROM gpu_samples SEMI JOIN _peak_usage USING (gpu_id) WHERE representative
),
unsampled AS (
    SELECT
        u.* REPLACE (_time(u.ts_ns) AS ts_ns), allocated_bytes AS tensor_bytes, reserved_bytes - allocated_bytes AS cache_bytes,
        NOT exact AS in_gap, NULL::BIGINT AS used_bytes, NULL::BIGINT AS unmapped_bytes,
        NULL AS settled, NULL AS pid, NULL AS matched_by
    FROM _peak_usage u
    LEFT JOIN moments m ON m.moment = 'gpu_peak' AND m.process_id = u.process_id AND m.device = u.device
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
    SELECT *, 'allocator' AS source FROM _ledger_rows(unsampled) LEFT JOIN _gpus USING (gpu_id)
)
ORDER BY gpu_id, process_id, part
