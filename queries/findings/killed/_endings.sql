-- How each process ended, and what it was doing last.
--
-- `ending` refines an exception into `timeout` and `lost_peer`, which come from waiting for another process,
-- `interrupted`, and `raised`, which is the process's own failure. An abort by NCCL's watchdog is a `timeout` too.
-- A process with no rank that its parent terminated is `dismissed`. `reported` is what its launcher or the kernel
-- said: `signal SIGKILL`, `exit code 3` or `an exception`. `is_blamed` says that a launcher named it as the first to
-- fail, and `ended_by` names the launcher that sent it SIGTERM after another had failed, perhaps while it was exiting.
-- `idle_ns` is for how long before it was last seen it neither allocated, freed nor communicated.
CREATE TABLE _endings AS
WITH last_active AS (
    SELECT process_id, arg_max(since_ns, seq) AS since_ns, max(steps) AS steps
    FROM (SELECT process_id, seq, min(ts_ns) AS since_ns, max(step) AS steps FROM _raw_heartbeats GROUP BY ALL)
    GROUP BY ALL
),
calls AS (
    SELECT process_id, max(ts_ns) AS called_ns FROM _raw_collectives GROUP BY ALL
),
failures AS (
    SELECT process_id, max(ts_ns) AS failed_ns, max(ts_ns) FILTER (timed_out) AS timed_out_ns
    FROM _raw_collective_ends
    WHERE outcome = 'failed'
    GROUP BY ALL
),
spawned AS (
    SELECT
        process_id AS parent_process_id,
        try_cast(regexp_extract(exit_message, '(?i)process (\d+) terminated', 1) AS INTEGER) AS local_rank,
        if(
            exit_type = 'ProcessRaisedException', 'an exception',
            regexp_extract(exit_message, 'with (signal \w+|exit code \d+)', 1)
        ) AS spawn_report
    FROM _processes
    WHERE exit_type IN ('ProcessExitedException', 'ProcessRaisedException')
),
launched AS (
    SELECT DISTINCT ON (failed_rank) failed_rank AS rank, _status_name(exit_code) AS launcher_report FROM _launcher_notes
),
-- Ray tells its driver of a worker's death, so one that ended unseen was dismissed if the driver ended normally.
ray_members AS (
    SELECT process_id, j.value AS ray_job, w.value = 'true' AS is_worker, exit_state
    FROM _processes
    JOIN (FROM facts WHERE key = 'ray_job') j USING (process_id)
    LEFT JOIN (FROM facts WHERE key = 'pool_worker') w USING (process_id)
),
dismissed AS (
    SELECT process_id FROM ray_members
    WHERE is_worker AND ray_job IN (SELECT ray_job FROM ray_members WHERE is_worker IS NOT true AND exit_state = 'clean')
    UNION
    SELECT process_id FROM _processes WHERE (parent_process_id, pid) IN (SELECT (process_id, pid) FROM _raw_terminations)
),
-- A parent that fails just after its child has, or says that its child did, only passes the failure on.
failed_after_child AS (
    SELECT DISTINCT p.process_id, true AS lost_child
    FROM _processes p
    JOIN _processes c ON c.parent_process_id = p.process_id
    WHERE c.does_work AND c.last_seen_ns <= p.last_seen_ns AND if(
        p.exit_type IN ('CalledProcessError', 'BrokenProcessPool', 'ChildFailedError'),
        c.exit_state IN ('exception', 'killed') OR c.exit_status IS NOT NULL,
        (c.exit_state = 'exception' OR c.exit_status <> -15) AND c.rank IS NULL
            AND c.last_seen_ns > p.last_seen_ns - _ending_limits().child_ns
    )
)
SELECT
    process_id, parent_process_id, host, rank, role, does_work, exit_status, exit_type, exit_message, exit_file, exit_line,
    last_seen_ns, steps,
    coalesce(spawn_report, launcher_report, if(exit_state = 'exception', NULL, _status_name(exit_status))) AS reported,
    coalesce(spawn_report, launcher_report) IS NOT NULL AS is_blamed,
    CASE
        WHEN is_blamed OR exit_status IS DISTINCT FROM -15 THEN NULL
        WHEN host IN (SELECT host FROM _launcher_notes WHERE exit_code <> -15) THEN 'torchrun'
        WHEN parent_process_id IN (SELECT parent_process_id FROM spawned) THEN 'the parent process'
    END AS ended_by,
    coalesce(lost_child, false) AS lost_child,
    last_seen_ns - greatest(since_ns, called_ns) AS idle_ns,
    CASE
        WHEN rank IS NULL AND exit_status = -15 AND parent_state IN ('clean', 'exception', 'running') THEN 'dismissed'
        WHEN exit_state = 'unknown' AND process_id IN (SELECT process_id FROM dismissed) THEN 'dismissed'
        WHEN exit_state = 'killed' AND timed_out_ns > last_seen_ns - _ending_limits().watchdog_ns THEN 'timeout'
        WHEN exit_state <> 'exception' THEN exit_state
        WHEN exit_type = 'KeyboardInterrupt' THEN 'interrupted'
        WHEN exit_type IN ('ProcessExitedException', 'ProcessRaisedException') THEN 'lost_peer'
        WHEN regexp_matches(exit_message, '(?i)out of memory|DataLoader') THEN 'raised'
        WHEN lost_child THEN 'lost_peer'
        WHEN (exit_type = 'RuntimeError' OR exit_type LIKE 'Dist%')
            AND regexp_matches(exit_message, '(?i)timed out|timeout|monitoredBarrier') THEN 'timeout'
        WHEN failed_ns > last_seen_ns - _ending_limits().peer_ns OR regexp_matches(
            exit_message, 'Connection (closed|reset) by|Broken pipe|ncclRemoteError|ECONNRESET|EOF: end of file'
        ) THEN 'lost_peer'
        ELSE 'raised'
    END AS ending
FROM _processes
LEFT JOIN last_active USING (process_id)
LEFT JOIN calls USING (process_id)
LEFT JOIN failures USING (process_id)
LEFT JOIN spawned USING (parent_process_id, local_rank)
LEFT JOIN launched USING (rank)
LEFT JOIN failed_after_child USING (process_id)
LEFT JOIN (SELECT process_id AS parent_process_id, exit_state AS parent_state FROM _processes) USING (parent_process_id)
