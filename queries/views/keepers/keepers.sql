-- The variables and references that keep memory alive: one row per heap scan, device, path and call site. memtrace
-- scans the job's Python heap at an OOM, when the minimum between steps has grown, near a repeated peak, at exit and on
-- torch_memtrace.census(). The rows of one scan add up to the device's allocated bytes.
-- Other columns are as in sites.
CREATE TABLE keepers AS
SELECT
    k.process_id, host, rank, d.device, gpu_id, gpu_uuid,
    census_id,  -- numbers the process's heap scans
    _time(ts_ns) AS ts_ns,  -- when the scan was made
    step,  -- how many optimizer steps had finished before the scan
    reason,  -- why the scan was made: oom, growth, peak, exit or asked
    complete,  -- false if the scan stopped early, so that `via` is also `native` for blocks that it did not reach
    path,  -- the references from a name in the code to the tensor, with [*] for every index and key; NULL if no Python object leads to it
    via,  -- how the path holds the block: tensor, view (of at most half of the block), grad, graph, traceback, cycle (uncollected garbage) or native
    bytes,  -- the size of the blocks that are kept alive
    blocks,  -- the number of those blocks
    shown_bytes,  -- how much of those blocks some tensor covers
    read_bytes,  -- the size of those blocks that an op was seen to read in a later step, or after their call site had allocated twice more; only some steps are observed
    _time(oldest_ns) AS oldest_ns,  -- when the first of the blocks was allocated
    _time(newest_ns) AS newest_ns,  -- when the last of the blocks was allocated
    has_graph,  -- a tensor at the end of the path has a grad_fn
    on_ctx,  -- the path goes through an attribute of an autograd Function's ctx
    named_by_user,  -- the path starts in the user's code, and not in a library's
    container,  -- the path of the longest collection on the way to the tensor
    container_kind,  -- that collection's type: list, tuple, dict, set, deque, lru_cache or modules
    container_length,  -- that collection's number of entries
    container_limit,  -- that collection's maxlen or maxsize
    coalesce(other_keepers, []) AS other_keepers,  -- the other collections and variables that keep that collection's blocks alive, apart from its latest entry; NULL in the list is a holder that the scan did not find
    _category(k.category, s.category) AS category,  -- what the blocks are used for, as in `allocations`
    nullif(k.site_id, 0) AS site_id,
    op,
    module,
    phase,
    file,
    line
FROM _raw_keepers k
JOIN _raw_censuses USING (process_id, census_id)
LEFT JOIN _other_keepers USING (process_id, census_id, device, container)
LEFT JOIN _devices d ON d.process_id = k.process_id AND d.ordinal = k.device
LEFT JOIN _sites s ON s.process_id = k.process_id AND s.site_id = k.site_id
ORDER BY k.process_id, census_id, k.device, bytes DESC, path, k.site_id
