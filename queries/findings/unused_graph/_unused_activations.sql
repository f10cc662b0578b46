-- What each site recorded for autograd in passes that no backward followed. Either backward never reached the
-- site's model call, or the call is shared with training and backward freed only some of the site's blocks.
CREATE TABLE _unused_activations AS
WITH reached AS (
    SELECT DISTINCT process_id, call_id
    FROM _sites
    JOIN _model_calls USING (stack_id)
    WHERE phase = 'backward'
        OR (process_id, site_id) IN (SELECT (process_id, site_id) FROM site_stats WHERE backward_blocks > 0)
)
SELECT
    process_id, device, merged_id AS site_id, call_id,
    coalesce(call_file, s.file) AS file,
    coalesce(call_line, s.line) AS line,
    in_module OR regexp_matches(s.op, '^aten::(linear|matmul|mm|addmm|einsum|conv\dd)$') AS is_model,
    (process_id, call_id) IN (SELECT (process_id, call_id) FROM reached) AS also_trains,
    sum(blocks - backward_blocks)::BIGINT AS blocks,
    sum(bytes - backward_bytes)::BIGINT AS bytes,
    min(first_step) AS first_step,
    max(last_step) AS last_step,
    min(first_ns) AS first_ns,
    max(last_ns) AS last_ns
FROM site_stats t
JOIN _sites s USING (process_id, site_id)
JOIN _merged_sites USING (process_id, site_id)
JOIN _model_calls USING (stack_id)
WHERE builds_graph AND s.phase = 'forward' AND t.category = 'activation' AND NOT in_pipeline
    AND process_id IN (SELECT process_id FROM _processes WHERE mode = 'native')
GROUP BY ALL
HAVING sum(t.blocks - backward_blocks) > 0 AND (NOT also_trains OR sum(backward_blocks) > 0)
