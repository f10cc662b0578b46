-- What an RPC worker keeps alive for its callers. There is a row whenever that changes.
CREATE VIEW rpc_state AS
SELECT
    process_id, host, rank,
    ts_ns,  -- when it was sampled
    owned_rrefs,  -- remote references whose values live here
    autograd_contexts  -- distributed autograd contexts that are open here
FROM _raw_rpc_state
LEFT JOIN _processes USING (process_id)
