-- The call without autograd that holds most of a peak or an OOM, in a job that does more work outside it than inside.
-- Of the calls that are nested there, it is the outermost. A call is a stack's frames from some depth outwards.
WITH points AS (
    SELECT m.* EXCLUDE (file, line) FROM _waste_moments m JOIN _sites s USING (process_id, site_id)
    WHERE s.module IS NOT NULL AND s.phase = 'forward' AND NOT s.builds_graph AND gpu_id IS NOT NULL
),
frames AS (
    SELECT
        stack_id, depth, file, line, is_user,
        bit_xor(hash(file, line, height)) OVER (PARTITION BY stack_id ORDER BY height) AS call_id
    FROM (SELECT *, max(depth) OVER (PARTITION BY stack_id) - depth AS height FROM _stack_frames WHERE EXISTS (FROM points))
),
calls AS (
    SELECT process_id, device, call_id, depth, file, line, is_user
    FROM points
    JOIN frames USING (stack_id)
    WHERE NOT regexp_matches(file, '[/\\]torch[/\\]') OR is_user
),
work AS (
    SELECT process_id, device, site_id, stack_id, s.module, module_class, builds_graph, sum(blocks) AS blocks
    FROM (SELECT process_id, device, site_id, blocks FROM site_stats UNION ALL SELECT process_id, device, site_id, 0 FROM points)
    JOIN _sites s USING (process_id, site_id)
    SEMI JOIN points USING (process_id, device)
    GROUP BY ALL
),
held AS (
    SELECT process_id, device, site_id, sum(bytes) AS bytes FROM _waste_candidates GROUP BY ALL
),
inside AS (
    SELECT
        process_id, device, c.depth, {'file': c.file, 'line': c.line} AS call,
        list(site_id ORDER BY site_id) AS site_ids,
        sum(bytes)::BIGINT AS bytes,
        sum(blocks) FILTER (module IS NOT NULL) AS blocks,
        -- What the paths of its first and last modules have in common.
        string_split(min(module), '.') AS first_path, string_split(max(module), '.') AS last_path
    FROM calls c
    JOIN frames USING (call_id)
    JOIN work USING (process_id, device, stack_id)
    LEFT JOIN held USING (process_id, device, site_id)
    GROUP BY process_id, device, c.depth, c.file, c.line
    HAVING NOT bool_or(builds_graph) AND min(module_class) < max(module_class)  -- a model, and not one layer or function
)
SELECT
    process_id, rank, device, oom_id, oom_id IS NOT NULL AS is_failure, peak_bytes, bytes, i.call, s.file, s.line, site_ids,
    nullif(array_to_string(first_path[:coalesce(
        list_position(list_transform(first_path, lambda part, i: part = last_path[i] AND NOT regexp_full_match(part, '\d+')), false) - 1,
        len(first_path)
    )], '.'), '') AS module
FROM inside i
JOIN points p USING (process_id, device)
JOIN _sites s USING (process_id, site_id)
WHERE bytes >= peak_bytes / 2
    AND 2 * blocks <= (SELECT sum(blocks) FROM work w WHERE w.process_id = i.process_id AND w.device = i.device AND module IS NOT NULL)
QUALIFY depth = max(depth) OVER (PARTITION BY process_id, device)
ORDER BY bytes DESC, process_id, device
