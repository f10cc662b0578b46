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
    bytes,  -- the size of this rank's input, or of its output for scatter and recv
    elements,  -- the number of elements in `bytes`
    dtype,  -- the dtype of those elements
    _device_name(device) AS device,
    if(peer >= 0, ranks[peer + 1], NULL) AS peer,  -- global rank of the root, source or destination
    _time(c.ts_ns) AS start_ns,  -- when the collective was called
    _time(end_ns) AS end_ns,  -- when its outcome was seen; on NCCL, up to a tenth of a second late
    outcome,  -- completed, failed, or enqueued if completion cannot be seen; NULL while it is in progress
    _known(step) AS step,  -- how many optimizer steps had finished before the call
    nullif(thread, 0) AS thread,  -- the operating system's id of the calling thread
    nullif(site_id, 0) AS site_id,
    file,
    line,
    call,
    coalesce(timed_out, false) AS timed_out  -- true if it failed because the process group's timeout passed
FROM _raw_collectives c
LEFT JOIN known_groups USING (process_id, group_name)
LEFT JOIN ends USING (process_id, call_id)
LEFT JOIN _sites USING (process_id, site_id)
LEFT JOIN _processes USING (process_id)
