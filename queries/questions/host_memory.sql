-- The host RAM of each process, DataLoader workers included, in its highest sample or its last.
--
-- rank                 the rank; for a DataLoader worker, its parent's
-- role                 rank, parent, helper or loader_worker
-- pss_bytes            resident memory, with each shared page divided among its users. Sums of it are meaningful
-- rss_bytes            resident memory, with shared pages counted in full
-- private_bytes        pages that only this process has written
-- tensor_bytes         live CPU tensors
-- pinned_bytes         page-locked memory, in use or cached
-- shared_memory_bytes  its share of /dev/shm and other shared mappings
-- malloc_free_bytes    freed, but kept by glibc
-- step                 the step of the sample
-- ts_ns                its time
SELECT
    host, coalesce(rank, parent_rank) AS rank, process_id, role, pss_bytes, rss_bytes, private_bytes, tensor_bytes,
    pinned_bytes, shared_memory_bytes, malloc_free_bytes, step, ts_ns
FROM host_memory
WHERE (_among(process_id, $process_ids) OR (role = 'loader_worker' AND _among(parent_process_id, $process_ids)))
    AND ($role IS NULL OR role = $role)
    AND _within(ts_ns, NULL, $until_ns)
    AND _in_steps(step, $steps, $min_step, $max_step)
QUALIFY _within(coalesce(pss_bytes, rss_bytes), $min_bytes, $max_bytes) AND 1 = row_number() OVER (
    PARTITION BY process_id ORDER BY CASE WHEN $at_end THEN ts_ns ELSE coalesce(pss_bytes, rss_bytes) END DESC, ts_ns
)
ORDER BY CASE WHEN $limit IS NOT NULL THEN coalesce(pss_bytes, rss_bytes) END DESC,
    rank, role = 'loader_worker', process_id
LIMIT $limit
