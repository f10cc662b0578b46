-- The growing call sites, each with its keeper if a heap scan found one. `task` names the work, if any, that explains
-- the growth and has an end: without steps, a long task looks like a loop.
CREATE TABLE _growing_sites AS
WITH work AS (
    SELECT
        process_id,
        max(first_ns) FILTER (module IS NOT NULL OR blocks > _leak_limits().least_entries) AS new_work_ns,
        max(first_ns) FILTER (_concatenates(op) AND blocks <= _leak_limits().least_entries) AS joined_ns,
        list(DISTINCT [first_ns, last_ns]) FILTER (module IS NOT NULL) AS model_runs
    FROM _merged_site_stats
    SEMI JOIN _growth USING (process_id)
    GROUP BY process_id
),
-- A tensor that is extended beside an attention op is a key-value cache.
generating AS (
    SELECT process_id
    FROM _growth
    JOIN _merged_site_stats c USING (process_id, device, site_id)
    JOIN _merged_site_stats a USING (process_id, device)
    WHERE period = 'tail' AND NOT adds_blocks AND _concatenates(c.op)
        AND (a.module = c.module OR a.file || a.function = c.file || c.function)
        AND (a.op LIKE '%scaled_dot_product%' OR (a.size_varies AND regexp_matches(a.op, '^aten::(matmul|bmm|baddbmm|einsum)$')))
),
file_limits AS (SELECT process_id, nullif(try_cast(value AS BIGINT), -1) AS file_limit FROM _facts WHERE key = 'file_limit')
SELECT
    g.* EXCLUDE (growth_bytes, growth_blocks, held_bytes), op, module, phase, file, line, builds_graph, keeper, collections, scan_step,
    coalesce(keeper.name, concat(file, ':', line)) AS owner,
    origin = 'shared_memory.fd' AS holds_files,
    if(origin LIKE 'shared_memory.%', least(_leak_limits().most_mappings, if(holds_files, file_limit, NULL)), NULL) AS block_limit,
    -- A scan from the end of the growth gives the keeper's size. Another variable may still have the newest blocks.
    if(adds_blocks AND scan_step >= last_step AND site_blocks >= held_blocks - ceil(g.growth_blocks / rises), site_blocks, held_blocks)
        AS kept_blocks,
    -- Any scan tells what is kept from the other parts of a loader's batch.
    adds_blocks AND keeper IS NOT NULL AND (block_limit IS NOT NULL OR kept_blocks = site_blocks) AS by_scan,
    if(by_scan, (site_bytes / site_blocks * kept_blocks)::BIGINT, g.held_bytes) AS kept_bytes,
    g.growth_bytes + kept_bytes - g.held_bytes AS growth_bytes,
    g.growth_blocks + kept_blocks - held_blocks AS growth_blocks,
    CASE
        -- Optimizer state comes with each parameter's first gradient, and a cuBLAS workspace with each new stream.
        WHEN lazy_blocks >= if(adds_blocks, g.growth_blocks, blocks) / 2 THEN 'first_use'
        -- A collection of small views is a fault even in a task that has an end.
        WHEN keeper.kind IS NOT NULL AND keeper.via = 'view' AND keeper.shown_share < _leak_limits().shown_share AND w.site_id IS NULL THEN NULL
        WHEN period = 'tail' AND process_id IN (FROM generating) THEN 'generation'
        WHEN w.site_id IS NOT NULL THEN 'longer_batches'
        WHEN period = 'steps' THEN NULL
        WHEN backward_blocks > 0 AND phase <> 'backward' THEN 'one_pass'
        WHEN joined_ns > s.last_ns AND NOT builds_graph THEN 'joined'
        WHEN EXISTS (FROM unnest(model_runs) r(run) WHERE middle_ns BETWEEN run[1] AND run[2]) THEN NULL
        WHEN new_work_ns > s.last_ns OR origin IN ('torch.load', 'module.to', 'deepcopy', 'load_state_dict', 'fsdp', 'ddp')
            OR stack_id IN (SELECT stack_id FROM _stack_frames WHERE ends_with(function, '__init__')) THEN 'setting_up'
    END AS task
FROM _growth g
JOIN _sites USING (process_id, site_id)
LEFT JOIN (SELECT process_id, device, site_id, last_ns, COLUMNS('blocks$') FROM _merged_site_stats) s USING (process_id, device, site_id)
LEFT JOIN (FROM _site_keepers WHERE reason <> 'peak') USING (process_id, device, site_id)
LEFT JOIN _growth_with_work w USING (process_id, device, site_id, period)
LEFT JOIN work USING (process_id)
LEFT JOIN file_limits USING (process_id)
WHERE adds_blocks OR g.growth_bytes >= _leak_limits().noise_bytes
