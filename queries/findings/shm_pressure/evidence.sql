-- Processes that died for lack of shared memory, or that have loader workers on a host whose /dev/shm nearly filled.
WITH hosts AS (
    SELECT
        host,
        arg_max(shm_total_bytes, shm_used_bytes) AS shm_total_bytes,
        max(shm_used_bytes) AS shm_used_bytes,
        max(shm_used_bytes) - min(shm_used_bytes) AS shm_rise_bytes
    FROM host_limits
    WHERE shm_total_bytes > 0
    GROUP BY host
),
mapped AS (
    SELECT host, sum(bytes) AS mapped_bytes
    FROM (SELECT host, process_id, max(shared_memory_bytes) AS bytes FROM host_memory WHERE role <> 'loader_worker' GROUP BY ALL)
    GROUP BY host
),
classified AS (
    SELECT
        p.*, h.* EXCLUDE (host),
        coalesce(shm_used_bytes >= _shm_limits().full_share * shm_total_bytes
            AND greatest(shm_rise_bytes, mapped_bytes) >= shm_total_bytes / _shm_limits().own_parts,
                false) AS is_nearly_full,
        coalesce(
            regexp_matches(exit_message, 'DataLoader worker.*Bus error|(insufficient|out of) shared memory')
            OR regexp_matches(exit_message, '(shared memory|/torch_\d).*No space left on device')
            OR (is_nearly_full AND regexp_matches(exit_message, 'DataLoader worker.*exited unexpectedly')),
            false
        ) AS is_fatal
    FROM _processes p
    LEFT JOIN hosts h USING (host)
    LEFT JOIN mapped USING (host)
    WHERE role <> 'parent' OR (does_work AND exit_type IS DISTINCT FROM 'ProcessRaisedException')
)
SELECT
    process_id, rank, host, is_fatal, shm_total_bytes, shm_used_bytes, last_seen_ns,
    if(l.process_id IS NULL, NULL, greatest(workers, 1)::BIGINT * greatest(prefetch_factor, 1)) AS batches,
    l.process_id IS NULL OR (is_fatal AND exit_file IS NOT NULL) AS at_exit,
    if(at_exit, exit_file, l.file) AS file,
    if(at_exit, exit_line, l.line) AS line
FROM classified
LEFT JOIN _busiest_loaders l USING (process_id)
WHERE is_fatal OR is_nearly_full
QUALIFY is_fatal = max(is_fatal) OVER ()
ORDER BY if(is_fatal, last_seen_ns, 0), shm_used_bytes DESC, process_id
