-- What an RPC worker keeps alive for its callers. There is a row whenever that changes.
CREATE VIEW rpc_state AS
SELECT
    process_id, host, rank,
    ts_ns,  -- when it was sampled
    owned_rrefs,  -- how many RRefs have their values on this worker
    autograd_contexts  -- how many distributed autograd contexts are open on this worker
FROM _raw_rpc_state
LEFT JOIN _processes USING (process_id)
