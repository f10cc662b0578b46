-- What keeps memory alive: one row per census, device, path and site. A census walks the job's heap at an OOM, when a
-- floor has grown, at exit and on torch_memtrace.census(). Its rows add up to the device's allocated bytes.
-- Other columns are as in sites.
CREATE TABLE keepers AS
SELECT
    k.process_id, host, rank, d.device, gpu_id, gpu_uuid,
    census_id,  -- counts the process's censuses
    _time(ts_ns) AS ts_ns,  -- when it was taken
    step,  -- optimizer steps finished before it
    reason,  -- oom, growth, exit or asked
    complete,  -- false if it gave up, so that `native` also means "not reached"
    path,  -- from a name in the code to the tensor, with [*] for every index and key; NULL if no Python object leads to it
    via,  -- tensor, view (of at most half of the block), grad, graph, traceback, cycle (garbage) or native
    bytes,  -- in the blocks that are kept
    blocks,  -- how many they are
    shown_bytes,  -- how much of them some tensor covers
    read_bytes,  -- in blocks that a later step was seen to read; only steps 1, 2, 4, 8 and so on are watched
    _time(oldest_ns) AS oldest_ns,  -- when the first of them was allocated
    _time(newest_ns) AS newest_ns,  -- and the last
    has_graph,  -- a tensor at the end of the path has a grad_fn
    on_ctx,  -- the path goes through an attribute of an autograd Function's ctx
    named_by_user,  -- it starts in the user's code, and not in a library's
    container,  -- the path of the longest collection on the way
    container_kind,  -- list, tuple, dict, set, deque, lru_cache or modules
    container_length,  -- its number of entries
    container_limit,  -- its maxlen or maxsize
    _category(k.category, s.category) AS category,  -- as in allocations
    nullif(k.site_id, 0) AS site_id,
    op,
    module,
    phase,
    file,
    line
FROM _raw_keepers k
JOIN _raw_censuses USING (process_id, census_id)
LEFT JOIN _devices d ON d.process_id = k.process_id AND d.ordinal = k.device
LEFT JOIN _sites s ON s.process_id = k.process_id AND s.site_id = k.site_id
ORDER BY k.process_id, census_id, k.device, bytes DESC, path, k.site_id
