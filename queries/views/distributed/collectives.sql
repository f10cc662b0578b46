-- One row per collective, send or recv on a rank. Calls match across ranks by group_name, members and seq.
-- Other columns are as in sites.
CREATE VIEW collectives AS
WITH known_groups AS (
    SELECT DISTINCT ON (process_id, group_name) * FROM _raw_groups ORDER BY process_id, group_name, ts_ns DESC
),
ends AS (
    SELECT process_id, call_id, max(ts_ns) AS end_ns, arg_max(outcome, ts_ns) AS outcome, bool_or(timed_out) AS timed_out
    FROM _raw_collective_ends
    GROUP BY ALL
)
SELECT
    process_id, host, rank,
    call_id,  -- identifies the call within its process, in order
    group_name,  -- the process group's name
    description AS group_description,  -- what the group is for, such as default_pg or mesh_tp
    backend,  -- such as nccl or gloo
    ranks AS members,  -- the group's global ranks
    seq,  -- counts this rank's collectives in the group from 0; send and recv have none
    c.op,  -- such as all_reduce, broadcast, all_gather, reduce_scatter, barrier, send or recv
    bytes,  -- this rank's input; its output for scatter and recv
    elements,  -- how many elements that is
    dtype,  -- their type
    _device_name(device) AS device,
    if(peer >= 0, ranks[peer + 1], NULL) AS peer,  -- global rank of the root, source or destination
    _time(c.ts_ns) AS start_ns,  -- when it was called
    _time(end_ns) AS end_ns,  -- when its outcome was seen; on NCCL, up to a tenth of a second late
    outcome,  -- completed, failed, or enqueued where completion cannot be seen; none while it is under way
    _known(step) AS step,  -- optimizer steps finished before it
    nullif(thread, 0) AS thread,  -- the operating system's id of the calling thread
    nullif(site_id, 0) AS site_id,
    file,
    line,
    call,
    coalesce(timed_out, false) AS timed_out  -- it failed because the group's timeout passed
FROM _raw_collectives c
LEFT JOIN known_groups USING (process_id, group_name)
LEFT JOIN ends USING (process_id, call_id)
LEFT JOIN _sites USING (process_id, site_id)
LEFT JOIN _processes USING (process_id)
