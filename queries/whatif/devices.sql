-- Each process and device with allocations, fullest first, with what a replay needs to know of its surroundings.
-- The failure is the OOM with which its part of the trace ends.
WITH failures AS (
    SELECT process_id, device, arg_max(o, oom_id) AS failure
    FROM ooms o
    WHERE oom_id IN (SELECT oom_id FROM _oom_outcomes WHERE outcome <> 'survived')
    GROUP BY ALL
),
crowded AS (
    SELECT
        process_id, device,
        arg_max(reserved_bytes + device_free_bytes, oom_id) AS room_bytes,
        arg_max(limit_bytes, oom_id) AS limit_bytes
    FROM ooms
    GROUP BY ALL
),
limits AS (
    SELECT process_id, device AS ordinal, arg_max_null(limit_bytes, ts_ns) AS limit_bytes
    FROM _raw_allocator_limits
    GROUP BY ALL
),
threads AS (
    SELECT process_id, try_cast(entry ->> 'device' AS INTEGER) AS ordinal,
        max(try_cast(entry ->> 'threads' AS INTEGER)) AS gpu_threads
    FROM _listed_facts('gpus')
    GROUP BY ALL
),
progress AS (
    SELECT process_id, max(step) AS finished_steps FROM _summary_phases GROUP BY ALL
)
SELECT
    process_id, p.host, p.rank, device, ordinal, gpu_id, peak_bytes, peak_reserved, complete, failure, finished_steps,
    total_bytes, driver_bytes, room_bytes, coalesce(l.limit_bytes, c.limit_bytes) AS limit_bytes, exit_state, gpu_threads,
    _lacks(missing, ['allocations', 'cuda_allocations', 'cuda_blocks']) AS lacks_blocks,
    process_id IN (SELECT process_id FROM models WHERE wrapper = 'fsdp') AS is_sharded
FROM _peaks p
LEFT JOIN failures USING (process_id, device)
LEFT JOIN crowded c USING (process_id, device)
LEFT JOIN limits l USING (process_id, ordinal)
LEFT JOIN threads USING (process_id, ordinal)
LEFT JOIN progress USING (process_id)
LEFT JOIN (SELECT gpu_id, total_bytes, driver_bytes FROM _gpus) USING (gpu_id)
LEFT JOIN (SELECT process_id, exit_state, missing FROM _processes) USING (process_id)
ORDER BY failure.ts_ns NULLS LAST, peak_bytes DESC, process_id, ordinal
