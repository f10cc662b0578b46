-- One row per process and device that leaks, with the variables that grow and the lines that allocate what they keep.
WITH collected AS (
    SELECT process_id, device, unnest(site_ids) AS site_id FROM _gc_totals
),
-- An unused graph also keeps its inputs, which grow at the same steps.
unused AS (
    SELECT DISTINCT process_id, separate_rises, bytes_per_step IS NULL AS after_steps
    FROM _leaks
    JOIN _unused_graphs USING (process_id, device, site_id)
    JOIN _unused_graph_totals USING (process_id, device, with_training)
    WHERE is_fault
),
remaining AS (
    SELECT *
    FROM _leaks l
    ANTI JOIN collected USING (process_id, device, site_id)
    ANTI JOIN unused u
        ON u.process_id = l.process_id AND after_steps = (bytes_per_step IS NULL)
        AND (after_steps OR u.separate_rises = l.separate_rises)
),
lines AS (
    SELECT
        process_id, rank, device, file, line,
        arg_max(op, (growth_bytes, -site_id)) AS op,
        arg_max(grows, (growth_bytes, site_id)) AS grows,
        bool_or(builds_graph) AS builds_graph,
        sum(growth_bytes)::BIGINT AS bytes,
        sum(held_bytes) AS held_bytes,
        sum(growth_blocks)::BIGINT AS blocks,
        sum(bytes_per_step) AS bytes_per_step,
        sum(bytes_per_second) AS bytes_per_second,
        min(first_step) AS first_step,
        max(last_step) AS last_step,
        list(site_id) AS site_ids
    FROM remaining
    GROUP BY ALL
),
totals AS (
    SELECT
        process_id, rank, device,
        -- The inputs of a graph are kept only because the graph is.
        list({'file': file, 'line': line, 'op': op, 'grows': grows, 'builds_graph': builds_graph, 'bytes': bytes, 'blocks': blocks}
            ORDER BY bytes * if(builds_graph, 4, 1) DESC, line)[:4] AS lines,
        sum(bytes)::BIGINT AS growth_bytes,
        sum(held_bytes)::BIGINT AS held_bytes,
        sum(blocks)::BIGINT AS growth_blocks,
        round(sum(bytes_per_step))::BIGINT AS bytes_per_step,
        round(sum(bytes_per_second))::BIGINT AS bytes_per_second,
        min(first_step) AS first_step,
        max(last_step) AS last_step,
        list_sort(flatten(list(site_ids))) AS site_ids
    FROM lines
    GROUP BY ALL
),
by_keeper AS (
    SELECT process_id, device, arg_max(keeper, keeper.bytes) AS keeper, sum(growth_bytes) AS bytes
    FROM remaining
    WHERE keeper IS NOT NULL
    GROUP BY process_id, device, keeper.name
    QUALIFY bytes >= max(bytes) OVER (PARTITION BY process_id, device) / 100
),
named AS (
    SELECT process_id, device, list(keeper ORDER BY bytes DESC, keeper.name)[:3] AS keepers FROM by_keeper GROUP BY ALL
)
SELECT
    t.*, lines[1].file AS file, lines[1].line AS line, keepers, pools, pool_bytes, free_bytes, steps_left, seconds_left, could_fill,
    if(lines[1].grows = 'blocks', keepers[1].bytes // keepers[1].entries, NULL) AS bytes_per_entry,
    (SELECT max(growth_bytes) FROM _host_growth h WHERE h.process_id = t.process_id AND measure = 'heap') AS heap_growth_bytes
FROM totals t
LEFT JOIN named USING (process_id, device)
LEFT JOIN _private_pools USING (process_id, device)
JOIN _leak_rates USING (process_id, device)
-- A graph on a GPU also keeps a few scalars on the CPU.
QUALIFY t.growth_bytes >= least(1 << 20, max(t.growth_bytes) OVER (PARTITION BY process_id))
ORDER BY t.growth_bytes DESC, process_id, device
