-- One row per OOM, with the reason why there was not enough memory.
--
-- Memory held by others, or unused in the cache, is blamed only if it would have made up the shortfall and is a fair
-- part of the GPU. The cache is not blamed when a leak or a traceback holds most of the tensors, and more
-- than it does. A request from outside the allocator seldom has a known size, and cannot use the cache at all.
CREATE TABLE _oom_causes AS
WITH deferred AS (
    SELECT moment_id, sum(bytes)::BIGINT AS deferred_bytes FROM _moment_blocks WHERE deferred GROUP BY moment_id
),
cache AS (
    SELECT
        moment_id,
        sum(if(free_bytes = bytes AND s.pool = 0, bytes, 0))::BIGINT AS releasable_bytes,
        sum(if(s.pool > 0, free_bytes, 0))::BIGINT AS private_free_bytes,
        sum(if(s.stream <> o.stream, free_bytes, 0))::BIGINT AS other_stream_free_bytes
    FROM segments s
    JOIN ooms o USING (oom_id)
    GROUP BY moment_id
),
outside AS (
    SELECT oom_id, arg_min(l.bytes, abs(l.ts_ns - o.ts_ns)) AS outside_bytes, any_value(grows) AS outside_grows
    FROM ooms o
    JOIN _outside_totals USING (process_id, device)
    JOIN _outside_samples l USING (process_id, device)
    GROUP BY oom_id
),
states AS (
    SELECT
        o.* REPLACE (
            if(requester IS NULL, file, coalesce(file, exit_file)) AS file,
            if(requester IS NULL, line, coalesce(line, exit_line)) AS line
        ),
        releasable_bytes, private_free_bytes, other_stream_free_bytes, moment_id, outcome, total_bytes,
        n.* EXCLUDE (oom_id),
        outside_bytes,
        coalesce(outside_grows OR outside_bytes >= _outside_limits().gpu_share * total_bytes, false) AS outside_matters,
        keepers,
        coalesce(greatest(traceback_bytes, leaked_bytes)
            > greatest(o.allocated_bytes / 2, o.reserved_bytes - o.allocated_bytes), false) AS is_filled_by_fault,
        coalesce(stray, false) AS is_stray,
        if(moment_id IS NULL, NULL, coalesce(d.deferred_bytes, 0)) AS deferred_bytes,
        o.reserved_bytes - o.allocated_bytes - coalesce(d.deferred_bytes, 0) AS cached_bytes,
        least(device_free_bytes, limit_bytes - o.reserved_bytes) AS available_bytes,
        coalesce(limit_bytes - o.reserved_bytes < device_free_bytes, limit_bytes IS NOT NULL) AS is_limited
    FROM ooms o
    JOIN _oom_outcomes USING (oom_id)
    LEFT JOIN (SELECT oom_id, moment_id FROM moments WHERE moment = 'oom') USING (oom_id)
    LEFT JOIN deferred d USING (moment_id)
    LEFT JOIN cache USING (moment_id)
    LEFT JOIN (SELECT process_id, exit_file, exit_line FROM _processes) USING (process_id)
    LEFT JOIN _oom_other_processes n USING (oom_id)
    LEFT JOIN outside USING (oom_id)
    LEFT JOIN _oom_keepers USING (oom_id)
    LEFT JOIN (SELECT process_id, device, growth_bytes AS leaked_bytes FROM _leak_rates) USING (process_id, device)
    LEFT JOIN _devices USING (process_id, device)
    LEFT JOIN (SELECT process_id, device, stray FROM devices) USING (process_id, device)
),
weighed AS (
    SELECT
        *,
        if(requester IS NULL, requested_bytes - coalesce(available_bytes, 0), _oom_limits().library_bytes) AS shortfall,
        if(is_limited, limit_bytes, coalesce(total_bytes, reserved_bytes + coalesce(device_free_bytes, 0))) AS capacity,
        if(_is_another_job(foreign_bytes, capacity), foreign_bytes, 0) AS other_jobs,
        if(is_limited, 0, list_sum([0, stray_bytes, peer_bytes, other_jobs])) AS others,
        reserved_bytes - allocated_bytes AS idle,
        others >= greatest(shortfall, _oom_limits().fair_share * capacity) AS others_suffice,
        NOT is_filled_by_fault AND idle >= greatest(shortfall, least(_oom_limits().fair_share * capacity,
            _oom_limits().request_share * greatest(requested_bytes,
                _oom_limits().small_request * capacity))) AS idle_suffices
    FROM states
)
SELECT
    * EXCLUDE (shortfall, capacity, other_jobs, others, idle, others_suffice, idle_suffices, is_stray, is_filled_by_fault,
        outside_matters),
    CASE
        WHEN requested_bytes > total_bytes THEN 'too_large'
        -- Blocks that were not seen would pass for idle cache.
        WHEN process_id IN (SELECT process_id FROM _processes WHERE _not_recorded(missing, ['cuda_allocations', 'cuda_blocks']))
            THEN 'unrecorded'
        WHEN requester IS NOT NULL
            AND coalesce(device_free_bytes, total_bytes - reserved_bytes - others - coalesce(outside_bytes, 0))
                > greatest(_oom_limits().most_outside_bytes, requested_bytes)
            THEN 'unknown'
        WHEN is_stray THEN 'misplaced'
        WHEN outside_matters AND NOT (is_limited OR is_filled_by_fault) AND outside_bytes >= greatest(shortfall, others, idle)
            THEN 'outside'
        WHEN others_suffice AND NOT coalesce(idle_suffices AND idle > others, false) THEN
            CASE greatest(stray_bytes, other_jobs, peer_bytes)
                WHEN stray_bytes THEN 'strays' WHEN other_jobs THEN 'neighbour' ELSE 'shared'
            END
        WHEN requester IS NOT NULL AND idle >= greatest(shortfall, requested_bytes / 2) AND NOT is_filled_by_fault THEN 'starved'
        WHEN requester IS NOT NULL THEN if(allocated_bytes > coalesce(unexplained_bytes, 0), 'full', 'unknown')
        -- With memory to spare, it failed for a reason that the trace lacks, such as a limit that a snapshot omits.
        WHEN shortfall < -_oom_limits().rounding_bytes AND idle < requested_bytes THEN 'unknown'
        WHEN idle_suffices THEN if(deferred_bytes > cached_bytes, 'deferred', 'fragmented')
        WHEN is_limited THEN 'limit'
        WHEN allocated_bytes IS NULL OR unexplained_bytes > allocated_bytes OR shortfall < -_oom_limits().rounding_bytes THEN 'unknown'
        ELSE 'full'
    END AS verdict
FROM weighed
ORDER BY oom_id
