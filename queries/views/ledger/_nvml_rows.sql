-- NVML's figures for the job's GPUs. A row with no pid is about the whole GPU.
CREATE TABLE _nvml_rows AS
SELECT
    gpu_id, g.host, ts_ns, s.pid,
    min(coalesce(s.started_ns, ts_ns)) AS started_ns,
    max(used_bytes) AS used_bytes,
    bool_or(in_job) AS in_job
FROM _raw_gpu_samples s
LEFT JOIN _processes p USING (process_id)
LEFT JOIN _gpus g ON g.host IS NOT DISTINCT FROM p.host AND g.gpu_uuid = s.gpu_uuid
WHERE gpu_id IS NOT NULL
GROUP BY ALL
