-- Each GPU's memory breakdown over time: one row per GPU, NVML sample, process and part. A sample's rows add up to its
-- used_bytes in `gpu_samples`.
--
-- `tensors` and `cache` belong to PyTorch's allocator. `context` and `libraries` (NCCL, cuBLAS, cuDNN) were measured
-- when they were created. `foreign` is another job's process. `unattributed` is the remainder, and can be negative. It
-- is a process's remainder if NVML gave that process's total. Otherwise it is the GPU's, and includes the driver's own
-- memory and pids that could not be matched. `unmapped` is negative: memory of a MemPool that the allocator counts and
-- the GPU does not, as in vLLM's sleep mode.
-- Other columns are as in gpu_samples.
CREATE VIEW gpu_ledger AS
WITH used AS (FROM _sample_usage),
attributed AS (
    FROM _ledger_rows(used)
    UNION ALL BY NAME
    -- A pid says something only on a host where NVML is seen to use the same pids as we do.
    SELECT gpu_id, ts_ns, pid, 'foreign' AS part, used_bytes AS bytes, false AS estimated
    FROM _nvml_rows
    ANTI JOIN _nvml_pids USING (host, pid)
    WHERE NOT in_job AND pid IS NOT NULL AND used_bytes IS NOT NULL
        AND host IN (SELECT host FROM _nvml_pids WHERE matched_by = 'pid')
),
entries AS (
    SELECT * FROM attributed
    UNION ALL BY NAME
    SELECT gpu_id, ts_ns, 'unattributed' AS part, used_bytes - coalesce(total, 0) AS bytes, NOT settled AS estimated
    FROM gpu_samples
    LEFT JOIN (SELECT gpu_id, ts_ns, sum(bytes)::BIGINT AS total FROM attributed GROUP BY ALL) USING (gpu_id, ts_ns)
    WHERE used_bytes IS NOT NULL
)
SELECT
    gpu_id, host, gpu_uuid,
    ts_ns,
    process_id,  -- the job's process; NULL for another job's process and for the GPU's remainder
    rank, device,
    pid,  -- the pid as NVML lists it
    part,  -- tensors, cache, context, libraries, unmapped, foreign or unattributed
    bytes,  -- the part's size
    estimated,  -- true if the size was inferred, or measured while something else was changing
    matched_by  -- how NVML's pid was matched to the process: pid, or context (the pid appeared when the process created its CUDA context)
FROM entries
LEFT JOIN _gpus USING (gpu_id)
