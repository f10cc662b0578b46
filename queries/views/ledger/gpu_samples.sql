-- One row per GPU and reading of NVML.
-- Other columns are as in gpus.
CREATE TABLE gpu_samples AS
WITH samples AS (
    -- Some devices report their processes but no total.
    SELECT
        gpu_id, ts_ns, min(started_ns) AS started_ns,
        coalesce(max(if(pid IS NULL, used_bytes, NULL)), sum(used_bytes)) AS used_bytes
    FROM _nvml_rows
    GROUP BY gpu_id, ts_ns
),
changes AS (
    SELECT process_id, device AS ordinal, ts_ns AS start_ns, coalesce(end_ns, ts_ns) AS end_ns FROM _raw_driver_calls
    UNION ALL
    -- The driver allocates or frees a segment within a millisecond of its event, unless the probe measured longer.
    SELECT process_id, ordinal, ts_ns - 1000000, ts_ns + 1000000 FROM _summary_segment_events WHERE _is_segment_change(kind)
    UNION ALL
    SELECT process_id, device, ts_ns, end_ns FROM _raw_slow_segments
    UNION ALL
    -- Where events are missing, only the windows show that segments came or went.
    SELECT process_id, ordinal, start_ns, end_ns
    FROM _intervals
    WHERE source <> 'checkpoint' AND process_id IN (SELECT process_id FROM _gaps)
    QUALIFY source = 'window' AND end_reserved <> lag(end_reserved, 1, 0) OVER (PARTITION BY process_id, ordinal ORDER BY end_seq)
),
changing AS (
    SELECT gpu_id, start_ns, max(end_ns) OVER (PARTITION BY gpu_id ORDER BY start_ns) AS end_ns
    FROM changes
    LEFT JOIN _devices USING (process_id, ordinal)
),
-- A process that has closed its trace releases its memory without any event.
leaving AS (
    SELECT DISTINCT gpu_id, ts_ns, true AS is_leaving
    FROM _nvml_rows
    JOIN _nvml_pids USING (host, pid)
    JOIN _process_ends USING (process_id)
    WHERE ts_ns > ended_ns
),
tensors AS (
    SELECT gpu_id, s.ts_ns, sum(allocated) AS tensor_bytes
    FROM (SELECT * FROM samples JOIN _peaks USING (gpu_id)) s
    ASOF JOIN _allocator_totals l ON l.process_id = s.process_id AND l.ordinal = s.ordinal AND s.ts_ns >= l.ts_ns
    GROUP BY ALL
),
judged AS (
    SELECT s.*, coalesce(b.end_ns <= s.started_ns, true) AND is_leaving IS NULL AS settled
    FROM samples s
    ASOF LEFT JOIN changing b ON b.gpu_id = s.gpu_id AND s.ts_ns > b.start_ns
    LEFT JOIN leaving l ON l.gpu_id = s.gpu_id AND l.ts_ns = s.ts_ns
)
SELECT
    gpu_id, host, gpu_uuid,
    ts_ns,  -- when the NVML reading finished
    total_bytes,
    used_bytes,  -- what nvidia-smi would have shown
    settled,  -- true if no CUDA context, communicator or allocator segment was created or released during the reading
    row_number() OVER (PARTITION BY gpu_id ORDER BY settled DESC, used_bytes DESC, tensor_bytes DESC, ts_ns DESC) = 1
        AS representative  -- true for the GPU's `settled` sample with the highest used_bytes; of equal ones, that with the most in tensors
FROM judged
LEFT JOIN tensors USING (gpu_id, ts_ns)
LEFT JOIN _gpus USING (gpu_id)
ORDER BY gpu_id, ts_ns
