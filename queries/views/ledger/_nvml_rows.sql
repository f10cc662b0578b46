-- NVML's figures for the job's GPUs. A row with no pid is about the whole GPU. A process's size of 0 is unknown.
CREATE TABLE _nvml_rows AS
-- A parent that only starts the ranks also samples while other attempts run.
WITH span AS (
    SELECT
        if(max(attempt) > 0, min(started_ns), 0) AS from_ns,
        if(bool_or(exit_state = 'running'), _never(), max(last_seen_ns)) AS until_ns
    FROM _processes
    WHERE rank IS NOT NULL OR process_id IN (SELECT process_id FROM _raw_driver_calls)
)
SELECT
    gpu_id, g.host, ts_ns, s.pid,
    min(coalesce(s.started_ns, ts_ns)) AS started_ns,
    max(if(s.pid IS NULL, used_bytes, nullif(used_bytes, 0))) AS used_bytes,
    bool_or(in_job) AS in_job
FROM _raw_gpu_samples s
LEFT JOIN _processes p USING (process_id)
LEFT JOIN _gpus g ON g.host IS NOT DISTINCT FROM p.host AND g.gpu_uuid = s.gpu_uuid
CROSS JOIN span
WHERE gpu_id IS NOT NULL AND (p.rank IS NOT NULL OR coalesce(ts_ns BETWEEN from_ns AND until_ns, true))
GROUP BY ALL
