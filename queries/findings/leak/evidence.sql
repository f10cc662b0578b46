-- One row per process, device and keeper that leaks, with the lines that allocate what it keeps. Leaking lines that have
-- no keeper share a row, since they may have the same cause. Growth that is no leak has one row for each reason.
WITH growing AS (
    SELECT *, if(_is_leak(harmless_reason), keeper.name, NULL) AS name, dense_rank() OVER (ORDER BY process_id, device, harmless_reason, name) AS id
    FROM _classified_growth
    ANTI JOIN (SELECT process_id, device, unnest(site_ids) AS site_id FROM _gc_totals) USING (process_id, device, site_id)
),
lines AS (
    SELECT
        id, file, line, arg_max(op, (growth_bytes, -site_id)) AS op, sum(growth_bytes)::BIGINT AS bytes, sum(growth_blocks)::BIGINT AS blocks,
        -- The inputs of a graph are kept only because the graph is, so they come first only if they are far larger.
        bytes * if(bool_or(builds_graph), 1, _leak_limits().large_share) AS weight
    FROM growing
    GROUP BY id, file, line
),
totals AS (
    SELECT
        id, process_id, host, rank, device, gpu_id, name, harmless_reason,
        arg_max(keeper, (keeper.bytes, keeper.scan_ns)) AS keeper, list_sort(list_distinct(flatten(list(collections)))) AS collections,
        sum(COLUMNS('^(growth_bytes|growth_blocks|kept_bytes|bytes_per_step|bytes_per_second)$'))::BIGINT,
        min(COLUMNS('^(first_step|middle_ns|free_bytes|block_limit)$')), max(COLUMNS('^(last_step|scan_step|holds_files|builds_graph)$')),
        arg_max(adds_blocks, (growth_bytes, site_id)) AS adds_blocks, list(site_id ORDER BY site_id) AS site_ids
    FROM growing
    -- `unused_graph` reports its own graphs, and so the inputs that they keep.
    WHERE id NOT IN (
        SELECT id FROM growing JOIN _unused_graphs USING (process_id, device, site_id)
        JOIN _unused_graph_totals USING (process_id, device, with_training) WHERE is_fault
    )
    GROUP BY ALL
),
exhausted AS (
    SELECT host, gpu_id, ts_ns FROM ooms
    UNION ALL SELECT host, NULL, ts_ns FROM _host_ooms
    UNION ALL SELECT host, NULL, oom_kill_ns FROM _host_pressure
),
observed AS (SELECT process_id, min(first_step) AS first, max(last_step) AS last FROM _raw_observations GROUP BY process_id, first_seq)
SELECT
    t.* EXCLUDE (id, middle_ns) REPLACE (greatest(kept_bytes, keeper.bytes) AS kept_bytes),  -- some of it may not grow
    lines, lines[1].file AS file, lines[1].line AS line, pools, pool_bytes,
    if(adds_blocks, keeper.bytes // keeper.entries, NULL) AS bytes_per_entry,
    (free_bytes // nullif(sum(bytes_per_step) OVER sharing, 0))::BIGINT AS steps_left,
    free_bytes / nullif(sum(bytes_per_second) OVER sharing, 0) AS seconds_left,
    EXISTS (
        FROM exhausted e WHERE e.ts_ns > middle_ns AND e.host = t.host AND e.gpu_id IS NOT DISTINCT FROM t.gpu_id
    ) AS has_run_out,
    (SELECT max(h.growth_bytes) FROM _host_growth h WHERE h.process_id = t.process_id AND measure = 'heap' AND builds_graph) AS heap_growth_bytes,
    -- A result is often read once just after its own step, so a buffer or a cache must show more than one read in each.
    (
        SELECT CASE WHEN keeper.read_share = 0 THEN false WHEN keeper.read_share * keeper.entries > sum(last - first + 1) THEN true END
        FROM observed o
        WHERE o.process_id = t.process_id AND last >= first_step AND first <= scan_step AND keeper.kind IS NOT NULL
        HAVING count(*) > 0
    ) AS is_read
FROM totals t
JOIN (SELECT id, list(l ORDER BY weight DESC, line)[:4] AS lines FROM lines l GROUP BY id) USING (id)
LEFT JOIN _private_pools USING (process_id, device)
WINDOW sharing AS (PARTITION BY host, gpu_id, name, harmless_reason)
-- A small leak is shown if it is its keeper's largest fault, or its process's largest leak: a graph on a GPU also keeps a
-- few scalars on the CPU.
QUALIFY growth_bytes >= least(_leak_limits().least_bytes, CASE
    WHEN harmless_reason IS NULL THEN max(growth_bytes) OVER (PARTITION BY process_id, name, harmless_reason)
    WHEN harmless_reason = 'too_slow' THEN max(growth_bytes) FILTER (_is_leak(harmless_reason)) OVER (PARTITION BY process_id)
END)
ORDER BY growth_bytes DESC, id
