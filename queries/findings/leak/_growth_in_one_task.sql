-- Without steps, a long task looks like a loop. `task` names the one, if any, as part of which a call site grew.
CREATE VIEW _growth_in_one_task AS
WITH described AS (
    SELECT t.*, op, module, file, function, stack_id, origin, builds_graph
    FROM _merged_site_stats t
    JOIN _sites USING (process_id, site_id)
    WHERE process_id IN (SELECT process_id FROM _growth WHERE period = 'tail')
),
growing AS (
    SELECT d.*, middle_ns, grows
    FROM described d
    JOIN _growth USING (process_id, device, site_id)
    WHERE period = 'tail'
),
attending AS (
    SELECT * FROM described
    WHERE op LIKE '%scaled_dot_product%' OR (size_varies AND regexp_matches(op, '^aten::(matmul|bmm|baddbmm|einsum)$'))
),
extending AS (
    SELECT * FROM described WHERE _concatenates(op) AND size_varies
),
attention_code AS (
    SELECT process_id, 'module' AS kind, module AS name FROM attending SEMI JOIN extending USING (process_id, module)
    UNION
    SELECT process_id, 'function', file || function FROM attending SEMI JOIN extending USING (process_id, file, function)
),
generating AS (
    SELECT process_id
    FROM growing
    JOIN attention_code USING (process_id)
    WHERE grows = 'size' AND name = if(kind = 'module', module, file || function)
),
runs AS (
    SELECT DISTINCT process_id, first_ns, last_ns FROM described WHERE module IS NOT NULL
),
later AS (
    SELECT
        process_id,
        max(first_ns) FILTER (module IS NOT NULL OR blocks >= 5) AS new_work_ns,
        max(first_ns) FILTER (_concatenates(op) AND blocks <= 4) AS joined_ns
    FROM described
    GROUP BY process_id
)
SELECT
    process_id, device, site_id, 'tail' AS period,
    CASE
        -- One key-value cache that gets longer, and the tokens beside it.
        WHEN process_id IN (SELECT process_id FROM generating) THEN 'generation'
        WHEN backward_blocks > 0 THEN 'one_pass'
        WHEN joined_ns > last_ns AND NOT builds_graph THEN 'joined'
        WHEN NOT EXISTS (SELECT 1 FROM runs r WHERE r.process_id = g.process_id AND middle_ns BETWEEN r.first_ns AND r.last_ns)
            AND (
                new_work_ns > last_ns
                OR origin IN ('torch.load', 'module.to', 'deepcopy', 'load_state_dict', 'fsdp', 'ddp')
                OR stack_id IN (SELECT stack_id FROM _stack_frames WHERE ends_with(function, '__init__'))
            ) THEN 'setting_up'
    END AS task
FROM growing g
JOIN later USING (process_id)
