-- How each process ended, and what it was doing last.
--
-- `ending` refines an exception into `timeout` and `lost_peer`, which come of waiting for another process,
-- `interrupted`, and `raised`, which is the process's own failure. `reported` is what its launcher said of the
-- first process to fail: `signal SIGKILL` or `exit code 3`. `idle_ns` is for how long before it was last seen it
-- neither allocated, freed nor communicated.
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
reports AS (
    SELECT
        process_id AS parent_process_id,
        try_cast(regexp_extract(exit_message, '^process (\d+) terminated', 1) AS INTEGER) AS local_rank,
        regexp_extract(exit_message, 'with (signal \w+|exit code \d+)', 1) AS reported
    FROM _processes
    WHERE exit_type = 'ProcessExitedException'
)
SELECT
    process_id, host, rank, role, exit_type, exit_message, exit_file, exit_line, last_seen_ns, steps, reported,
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
LEFT JOIN reports USING (parent_process_id, local_rank)
