-- What happened over an interval, or at one point in time, in order of start. `flow` links an RPC's two sides.
WITH requests AS (
    SELECT
        *,
        coalesce(function, kind) AS name,
        CASE WHEN served_ns IS NOT NULL THEN row_number() OVER (ORDER BY start_ns, caller_rank, request_id) END AS flow
    FROM rpc_calls
),
slices AS (
    SELECT process_id, 'steps' AS track, 'step ' || step AS name, min(start_ns) AS start_ns, max(end_ns) AS end_ns
    FROM steps
    GROUP BY process_id, step
    UNION ALL BY NAME
    SELECT process_id, 'collectives' AS track, op AS name, start_ns, end_ns, bytes, file, line, group_name, seq, outcome
    FROM collectives
    UNION ALL BY NAME
    SELECT process_id, 'RPC sent' AS track, name, start_ns, end_ns, file, line, callee_rank, outcome, flow
    FROM requests
    WHERE process_id IS DISTINCT FROM callee_process_id OR caller_rank = callee_rank
    UNION ALL BY NAME
    SELECT
        callee_process_id AS process_id,
        'RPC served' AS track,
        name,
        served_ns AS start_ns,
        served_end_ns AS end_ns,
        caller_rank,
        flow
    FROM requests
    UNION ALL BY NAME
    SELECT process_id, 'events' AS track, 'out of memory on ' || device AS name, ts_ns AS start_ns, true AS instant,
        requested_bytes AS bytes, file, line
    FROM ooms
    UNION ALL BY NAME
    SELECT process_id, 'events' AS track, 'context on ' || device AS name, created_ns AS start_ns, true AS instant,
        bytes, file, line
    FROM contexts
)
SELECT *
FROM slices
WHERE start_ns > 0 AND name IS NOT NULL
ORDER BY start_ns, process_id, track
