-- Each process and device with allocations, fullest first, with what a replay needs to know of its surroundings.
-- The failure is the OOM with which its part of the trace ends, or the OOM $oom_id as if the job had ended there.
WITH failures AS (
    SELECT
        process_id, device,
        arg_max(o, oom_id) FILTER (outcome <> 'survived' OR oom_id = $oom_id) AS failure,
        arg_max(reserved_bytes + device_free_bytes, oom_id) AS usable_bytes,
        arg_max(limit_bytes, oom_id) AS oom_limit_bytes
    FROM ooms o
    JOIN _oom_outcomes USING (oom_id)
    WHERE oom_id = coalesce($oom_id, oom_id)
    GROUP BY ALL
),
threads AS (
    SELECT process_id, try_cast(entry ->> 'device' AS INTEGER) AS ordinal,
        max(try_cast(entry ->> 'threads' AS INTEGER)) AS gpu_threads
    FROM _listed_facts('gpus')
    GROUP BY ALL
),
replayable AS (
    SELECT process_id, ordinal FROM _segment_events INTERSECT SELECT process_id, ordinal FROM _summary_phases
),
progress AS (
    SELECT process_id, max(step) AS finished_steps FROM _summary_phases GROUP BY ALL
)
SELECT
    process_id, p.host, p.rank, device, ordinal, gpu_id, peak_bytes, peak_reserved, complete, failure, finished_steps,
    total_bytes, driver_bytes, usable_bytes, exit_state, gpu_threads, gpu_name,
    coalesce(if($oom_id IS NULL, limit_bytes, NULL), oom_limit_bytes) AS limit_bytes,
    gpu_id IS NOT NULL AND NOT _not_recorded(missing, ['allocations', 'cuda_allocations', 'cuda_blocks'])
        AND (process_id, ordinal) IN (FROM replayable) AS can_replay,
    process_id IN (SELECT process_id FROM models WHERE wrapper = 'fsdp') AS is_sharded
FROM _peaks p
LEFT JOIN failures USING (process_id, device)
LEFT JOIN _allocator_limits USING (process_id, ordinal)
LEFT JOIN threads USING (process_id, ordinal)
LEFT JOIN progress USING (process_id)
LEFT JOIN (SELECT gpu_id, total_bytes, driver_bytes, name AS gpu_name FROM _gpus) USING (gpu_id)
LEFT JOIN (SELECT process_id, exit_state, missing FROM _processes) USING (process_id)
ORDER BY failure.ts_ns NULLS LAST, peak_bytes DESC, process_id, ordinal
