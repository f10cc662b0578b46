-- Host memory that grows outside tensors: for each process with its loader workers, the cause that explains the most.
WITH steady AS (
    SELECT process_id, if(role = 'loader_worker', 'worker', measure) AS cause, growth_bytes, rate_bytes, by_step
    FROM _host_growth
    JOIN processes USING (process_id)
    WHERE measure <> 'private' OR process_id NOT IN (SELECT process_id FROM _growth_by_op)  -- which measures it exactly
    UNION ALL
    SELECT process_id, CASE WHEN is_cache THEN 'op_cache' WHEN in_op THEN 'in_op' ELSE 'new_highs' END, growth_bytes, rate_bytes, by_step
    FROM _growth_by_op
),
-- Reading a Python object writes to its reference count. The page turns private, and the resident total does not change.
copied AS (
    SELECT
        process_id,
        'copied' AS cause,
        max(private_bytes - rss_bytes) + least(min(rss_bytes), min(inherited_bytes)) - arg_min(private_bytes, ts_ns)
            AS growth_bytes
    FROM host_memory
    JOIN _loader_workers USING (process_id, parent_process_id)
    LEFT JOIN (SELECT process_id AS parent_process_id, pid, inherited_bytes FROM _raw_forked_workers) USING (parent_process_id, pid)
    GROUP BY process_id
    HAVING growth_bytes >= _growth_limits().least_copied_bytes
),
-- malloc counts what it has trimmed as free too, so only the resident part of it is taken.
kept AS (
    SELECT process_id, 'kept' AS cause, min(least(malloc_free_bytes, private_bytes - malloc_used_bytes - other_bytes)) AS growth_bytes
    FROM (
        SELECT *, max(private_bytes - malloc_used_bytes - malloc_free_bytes) OVER (PARTITION BY process_id) AS other_bytes
        FROM host_memory
        WHERE malloc_free_bytes IS NOT NULL
        QUALIFY row_number() OVER (PARTITION BY process_id ORDER BY ts_ns DESC) <= 2
    )
    JOIN _usually_kept_by_malloc USING (process_id)
    GROUP BY process_id
    HAVING growth_bytes >= max(usual_bytes)
),
members AS (
    SELECT
        if(role = 'loader_worker', parent_process_id, process_id) AS owner_id, g.*,
        coalesce(started_ns, 0) AS from_ns, last_seen_ns AS until_ns
    FROM (SELECT * FROM steady UNION ALL BY NAME SELECT * FROM copied UNION ALL BY NAME SELECT * FROM kept) g
    JOIN processes USING (process_id)
),
-- Workers come and go with each epoch, so only those that lived together are added up.
together AS (
    SELECT
        a.owner_id AS process_id, a.cause, count(*) AS processes, bool_or(b.by_step) AS by_step,
        sum(b.growth_bytes)::BIGINT AS growth_bytes, sum(b.rate_bytes)::BIGINT AS rate_bytes
    FROM members a
    JOIN members b ON b.owner_id = a.owner_id AND b.cause = a.cause
        AND (b.process_id = a.process_id OR a.from_ns BETWEEN b.from_ns AND b.until_ns)
    GROUP BY a.owner_id, a.cause, a.process_id
)
SELECT
    t.*, rank, host, 'cpu' AS device, least_free_bytes AS free_bytes, workers, in_op, op,
    coalesce(l.file, o.file) AS file, coalesce(l.line, o.line) AS line
FROM together t
JOIN _processes USING (process_id)
LEFT JOIN _host_pressure USING (host)
LEFT JOIN _busiest_loaders l ON l.process_id = t.process_id AND cause IN ('copied', 'worker')
LEFT JOIN _growth_by_op o ON o.process_id = t.process_id AND cause NOT IN ('copied', 'worker')
-- `private` and the new highs overlap the other measures, and say less, so they are chosen only if they are far larger.
QUALIFY row_number() OVER (
    PARTITION BY t.process_id, cause IN ('copied', 'worker')
    ORDER BY cause = 'op_cache' DESC, cause = 'kept', t.growth_bytes * if(cause IN ('private', 'new_highs', 'in_op'), 0.5, 1) DESC, cause
) = 1
ORDER BY t.growth_bytes DESC, t.process_id
