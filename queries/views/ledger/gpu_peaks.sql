-- One row per GPU in use, at its peak: the time when the sum of its processes' allocations is highest.
-- Other columns are as in gpus.
CREATE TABLE gpu_peaks AS
WITH held AS (
    SELECT
        gpu_id,
        any_value(ts_ns) AS ts_ns,
        if(count(reserved_bytes) = count(*), sum(reserved_bytes), NULL) AS reserved_bytes,
        count(*) FILTER (allocates) AS processes,
        count(*) FILTER (has_context) AS contexts,
        if(count(context_bytes) >= contexts, sum(context_bytes), NULL) AS context_bytes,
        coalesce(sum(library_bytes), if(count(context_bytes) > 0, 0, NULL)) AS library_bytes
    FROM _peak_usage
    GROUP BY gpu_id
),
sampled AS (
    SELECT
        gpu_id,
        ts_ns AS sample_ns,
        used_bytes,
        sum(if(part = 'context', bytes, NULL)) AS context_bytes,
        sum(if(part = 'foreign', bytes, if(matched_by = 'pid', 0, NULL))) AS foreign_bytes,
        -sum(if(part = 'unmapped', bytes, NULL)) AS unmapped_bytes,
        sum(if(part = 'unattributed', bytes, NULL)) AS unattributed_bytes
    FROM gpu_ledger
    JOIN (SELECT gpu_id, _nearest_sample(held.gpu_id, held.ts_ns) AS ts_ns FROM held) USING (gpu_id, ts_ns)
    JOIN gpu_samples USING (gpu_id, ts_ns)
    GROUP BY ALL
)
SELECT
    gpu_id, host, gpu_uuid,
    gpu_index,
    total_bytes,
    _time(ts_ns) AS ts_ns,  -- the time of the peak
    coalesce(joint_bytes, 0) AS allocated_bytes,  -- the memory in tensors at the peak, over all the processes
    reserved_bytes,  -- the memory in tensors and in the allocators' caches at the peak
    processes,  -- how many of the job's processes allocate on the GPU
    coalesce(exact, true) AS exact,  -- false if a higher peak could lie in missing events
    coalesce(held.context_bytes, sampled.context_bytes) AS context_bytes,  -- the memory in CUDA contexts
    library_bytes,  -- the memory held by NCCL, cuBLAS and cuDNN
    contexts,  -- how many CUDA contexts there were
    sample_ns,  -- the time of the nearest `settled` row of `gpu_samples`, which the remaining columns come from
    used_bytes,  -- what nvidia-smi would have shown
    foreign_bytes,  -- the memory held by other jobs
    unattributed_bytes,  -- the remainder, which can be negative; see `gpu_ledger`
    unmapped_bytes  -- memory that is counted in reserved_bytes, but is not on the GPU; NULL if there was none
FROM held
LEFT JOIN (SELECT DISTINCT gpu_id, joint_bytes, exact FROM _gpu_peak_times) USING (gpu_id)
LEFT JOIN sampled USING (gpu_id)
JOIN _gpus USING (gpu_id)
ORDER BY gpu_id
