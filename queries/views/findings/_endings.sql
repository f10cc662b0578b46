-- How each process ended, and what it was doing last.
--
-- `ending` refines an exception into `timeout` and `lost_peer`, which come of waiting for another process,
-- `interrupted`, and `raised`, which is the process's own failure. `reported` is what its launcher said of the
-- first process to fail: `signal SIGKILL`, `exit code 3` or `an exception`. `idle_ns` is for how long before it was
-- last seen it neither allocated, freed nor communicated.
CREATE TABLE _endings AS
WITH beats AS (
    SELECT process_id, arg_max(since_ns, seq) AS since_ns, max(steps) AS steps
    FROM (SELECT process_id, seq, min(ts_ns) AS since_ns, max(step) AS steps FROM _raw_heartbeats GROUP BY ALL)
    GROUP BY ALL
),
calls AS (
    SELECT process_id, max(ts_ns) AS called_ns FROM _raw_collectives GROUP BY ALL
),
failures AS (
    SELECT process_id, max(ts_ns) AS failed_ns FROM _raw_collective_ends WHERE outcome = 'failed' GROUP BY ALL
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
    SELECT DISTINCT ON (failed_rank)
        failed_rank AS rank,
        CASE
            WHEN exit_code >= 0 THEN 'exit code ' || exit_code
            ELSE 'signal ' || coalesce(
                MAP {1: 'SIGHUP', 2: 'SIGINT', 4: 'SIGILL', 6: 'SIGABRT', 7: 'SIGBUS', 8: 'SIGFPE', 9: 'SIGKILL',
                     11: 'SIGSEGV', 15: 'SIGTERM'}[-exit_code::BIGINT],
                (-exit_code::BIGINT)::VARCHAR
            )
        END AS launcher_report
    FROM _launcher_notes
)
SELECT
    process_id, host, rank, role, exit_type, exit_message, exit_file, exit_line, last_seen_ns, steps,
    coalesce(spawn_report, launcher_report) AS reported,
    last_seen_ns - greatest(since_ns, called_ns) AS idle_ns,
    CASE
        WHEN exit_state <> 'exception' THEN exit_state
        WHEN exit_type = 'KeyboardInterrupt' THEN 'interrupted'
        WHEN exit_type IN ('ProcessExitedException', 'ProcessRaisedException') THEN 'lost_peer'
        WHEN regexp_matches(exit_message, '(?i)out of memory|DataLoader') THEN 'raised'
        WHEN (exit_type = 'RuntimeError' OR exit_type LIKE 'Dist%')
            AND regexp_matches(exit_message, '(?i)timed out|timeout|monitoredBarrier') THEN 'timeout'
        WHEN failed_ns > last_seen_ns - 5e9 OR regexp_matches(
            exit_message, 'Connection (closed|reset) by|Broken pipe|ncclRemoteError|ECONNRESET|EOF: end of file'
        ) THEN 'lost_peer'
        ELSE 'raised'
    END AS ending
FROM _processes
LEFT JOIN beats USING (process_id)
LEFT JOIN calls USING (process_id)
LEFT JOIN failures USING (process_id)
LEFT JOIN spawned USING (parent_process_id, local_rank)
LEFT JOIN launched USING (rank)
