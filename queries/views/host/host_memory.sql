-- One row per process and sample of its host memory, DataLoader workers included.
CREATE VIEW host_memory AS
SELECT
    coalesce(w.process_id, s.process_id) AS process_id,
    p.host,
    if(w.process_id IS NULL, p.rank, NULL) AS rank,
    coalesce(w.role, p.role) AS role,  -- rank, parent, loader_worker or helper
    coalesce(w.parent_process_id, p.parent_process_id) AS parent_process_id,  -- the process that started it
    if(w.process_id IS NULL, parent.rank, p.rank) AS parent_rank,  -- the rank of the process that started it
    ts_ns,  -- when it was sampled
    _known(step) AS step,  -- how many optimizer steps had finished; for a DataLoader worker, in its parent
    rss_bytes,  -- resident memory, with shared pages counted in full
    pss_bytes,  -- resident memory, with shared pages divided among their users, so it can be summed over processes
    private_bytes,  -- private dirty pages
    shared_memory_bytes,  -- its share of /dev/shm and other shared mappings
    if(_not_recorded(p.missing, ['cpu_tensors', 'allocations']), NULL, tensor_bytes) AS tensor_bytes,  -- the size of the live CPU tensors
    malloc_used_bytes,  -- memory in use through malloc
    malloc_free_bytes,  -- memory that was freed, but that malloc keeps
    pinned_bytes,  -- memory held by the pinned memory allocator
    pinned_active_bytes  -- the part of `pinned_bytes` that is in use
FROM _raw_host_samples s
LEFT JOIN _loader_workers w ON w.parent_process_id = s.process_id AND w.pid = if(s.role = 'loader_worker', s.pid, NULL)
LEFT JOIN _processes p ON p.process_id = s.process_id
LEFT JOIN _processes parent ON parent.process_id = p.parent_process_id
WHERE s.role IN ('self', 'loader_worker')
