-- Failed allocations and processes that did not end cleanly. What ended the job comes first, then the rest by time.
--
-- kind                oom, host_oom (the CPU allocator or MemoryError), exception or killed
-- outcome             fatal, survived or unknown
-- verdict             too_large, misplaced, strays, neighbour, shared, deferred, fragmented, starved, limit, outside, unrecorded, full or unknown
-- ts_ns               when it happened; for a killed process, when it was last seen
-- step                the step
-- requested_bytes     what was asked for
-- allocated_bytes     what the process had allocated on the device
-- reserved_bytes      what it had reserved there
-- largest_free_bytes  the largest free block in its cache
-- device_free_bytes   the free memory that the driver reported
-- message             the exception's type and text
-- oom_id              see the view `ooms`
-- requester           what failed to get memory, if not PyTorch's allocator: context, CUDA or a library
WITH causes AS (
    SELECT
        *,
        -- An error message gives the size of the segment that was tried, to two decimals.
        CASE
            WHEN requested_bytes <= 1 << 20 THEN 2 << 20
            WHEN requested_bytes < 10 << 20 THEN 20 << 20
            ELSE ceil(requested_bytes / (2 << 20)) * (2 << 20)
        END AS segment_bytes,
        NULL AS category  -- for _selected_site
    FROM _oom_causes
),
failures AS (
    SELECT
        'oom' AS kind, outcome,
        if(list_contains($not_fragmented, oom_id), if(limit_bytes > 0, 'limit', 'full'), verdict) AS verdict,
        host, rank, process_id, device, gpu_uuid, ts_ns, step, requested_bytes,
        allocated_bytes, reserved_bytes, largest_free_bytes, device_free_bytes, op, module, phase, file, line,
        NULL::VARCHAR AS message, oom_id, requester, site_id
    FROM causes
    WHERE _selected_site()
        AND _in_steps(step, $steps, $min_step, $max_step)
        AND ($requested_bytes IS NULL OR $requested_bytes / 100
            >= least(abs(requested_bytes - $requested_bytes), abs(segment_bytes - $requested_bytes)))
    UNION ALL BY NAME
    SELECT
        CASE WHEN _host_ooms.process_id IS NULL THEN exit_state ELSE 'host_oom' END AS kind, 'fatal' AS outcome,
        processes.host, processes.rank, process_id, last_seen_ns AS ts_ns, requested_bytes, exit_file AS file,
        exit_line AS line, nullif(concat_ws(': ', exit_type, exit_message), '') AS message
    FROM processes
    LEFT JOIN _host_ooms USING (process_id)
    WHERE exit_state IN ('exception', 'killed')
        AND process_id NOT IN (SELECT process_id FROM causes WHERE outcome = 'fatal')
)
SELECT failures.*
FROM failures
LEFT JOIN (SELECT process_id, ending, reported FROM _endings) USING (process_id)
WHERE true
    AND _among(process_id, $process_ids)
ORDER BY
    outcome = 'survived',
    CASE
        WHEN kind = 'oom' OR ending NOT IN ('killed', 'lost_peer') THEN 0
        WHEN reported IS NOT NULL THEN 1
        ELSE if(ending = 'killed', 2, 3)
    END,
    ts_ns, rank
LIMIT $limit
