-- One row per RPC request, with what its caller and its callee each saw.
-- Other columns are as in sites.
CREATE TABLE rpc_calls AS
WITH ends AS (
    SELECT process_id, request_id, caller_rank, side, max(ts_ns) AS end_ns, arg_max(outcome, ts_ns) AS outcome
    FROM _raw_rpc_ends
    GROUP BY ALL
),
sides AS (
    SELECT c.*, e.end_ns, e.outcome, s.file, s.line
    FROM _raw_rpc_calls c
    LEFT JOIN ends e
        ON e.process_id = c.process_id AND e.request_id = c.request_id AND e.side = c.side
        AND e.caller_rank IS NOT DISTINCT FROM c.caller_rank
    LEFT JOIN _sites s ON s.process_id = c.process_id AND s.site_id = c.site_id
)
SELECT
    coalesce(a.process_id, b.process_id) AS process_id,  -- the caller, or the callee if the caller's record is missing
    request_id,  -- identifies the request, together with caller_rank
    caller_rank,  -- the rank that made the request
    coalesce(a.callee_rank, b.callee_rank) AS callee_rank,  -- the rank that served it; NULL for a distributed backward
    coalesce(b.process_id, callee.process_id) AS callee_process_id,  -- the process that served it
    coalesce(a.kind, b.kind) AS kind,  -- rpc_sync, rpc_async, remote, to_here or backward
    coalesce(a.target, b.target) AS target,  -- python, builtin or torchscript
    coalesce(a.function, b.function) AS function,  -- the function that was called
    coalesce(a.ts_ns, b.ts_ns) AS start_ns,  -- when the request was made
    if(a.process_id IS NULL, b.end_ns, a.end_ns) AS end_ns,  -- when the caller saw its outcome
    if(a.process_id IS NULL OR a.outcome = 'enqueued', coalesce(b.outcome, a.outcome), a.outcome)
        AS outcome,  -- completed, failed or enqueued; NULL while it is in progress
    b.ts_ns AS served_ns,  -- when the Python function began on the callee, by the callee's clock
    b.end_ns AS served_end_ns,  -- when that function returned
    nullif(a.site_id, 0) AS site_id,
    a.file,
    a.line
FROM (SELECT * FROM sides WHERE side = 'caller') a
FULL JOIN (SELECT * FROM sides WHERE side = 'callee') b USING (request_id, caller_rank)
LEFT JOIN _processes callee ON callee.rank = coalesce(a.callee_rank, b.callee_rank)
ORDER BY start_ns, caller_rank, request_id
