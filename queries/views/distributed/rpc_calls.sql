-- One row per RPC request, with what its caller and its callee each saw.
-- Other columns are as in sites.
CREATE TABLE rpc_calls AS
WITH ends AS (
    SELECT process_id, request_id, caller_rank, side, max(ts_ns) AS end_ns, arg_max(outcome, ts_ns) AS outcome
    FROM _raw_rpc_ends
    GROUP BY ALL
),
sides AS (
    SELECT c.*, e.end_ns, e.outcome
    FROM _raw_rpc_calls c
    LEFT JOIN ends e
        ON e.process_id = c.process_id AND e.request_id = c.request_id AND e.side = c.side
        AND e.caller_rank IS NOT DISTINCT FROM c.caller_rank
),
requests AS (
    SELECT
        coalesce(a.process_id, b.process_id) AS process_id,
        request_id,
        caller_rank,
        coalesce(a.callee_rank, b.callee_rank) AS callee_rank,
        b.process_id AS served_by,
        coalesce(a.kind, b.kind) AS kind,
        coalesce(a.target, b.target) AS target,
        coalesce(a.function, b.function) AS function,
        coalesce(a.ts_ns, b.ts_ns) AS start_ns,
        if(a.process_id IS NULL, b.end_ns, a.end_ns) AS end_ns,
        if(a.process_id IS NULL OR a.outcome = 'enqueued', coalesce(b.outcome, a.outcome), a.outcome) AS outcome,
        b.ts_ns AS served_ns,
        b.end_ns AS served_end_ns,
        a.site_id
    FROM (SELECT * FROM sides WHERE side = 'caller') a
    FULL JOIN (SELECT * FROM sides WHERE side = 'callee') b USING (request_id, caller_rank)
)
SELECT
    r.process_id,  -- the caller, or the callee if the caller's record is missing
    request_id,  -- unique together with caller_rank
    r.caller_rank,  -- the rank that made the request
    callee_rank,  -- the rank that served it; none for a distributed backward
    coalesce(served_by, callee.process_id) AS callee_process_id,  -- that rank's process
    kind,  -- rpc_sync, rpc_async, remote, to_here or backward
    target,  -- python, builtin or torchscript
    r.function,  -- what was called
    start_ns,  -- when the request was made
    end_ns,  -- when the caller saw its outcome
    outcome,  -- completed, failed or enqueued; none while it is under way
    served_ns,  -- when a Python function began on the callee, by the callee's clock
    served_end_ns,  -- when it returned
    nullif(r.site_id, 0) AS site_id,
    file,
    line
FROM requests r
LEFT JOIN _sites s ON s.process_id = r.process_id AND s.site_id = r.site_id
LEFT JOIN _processes callee ON callee.rank = callee_rank
ORDER BY start_ns, r.caller_rank, request_id
