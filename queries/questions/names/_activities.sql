-- The parts of a job that need no marking, with their call sites. questions/names.py says in words what each is.
CREATE TABLE _activities AS
WITH stacks AS (
    SELECT
        stack_id,
        lower(string_agg(function, ' ') FILTER (is_user)) AS functions,
        arg_max((file, line), depth) AS outer_line,
        bit_xor(hash(file, line, depth - coalesce(model_depth, 0))) FILTER (depth > coalesce(model_depth, 0)) AS model_call,
        min(depth) FILTER (regexp_matches(function, '(?i:(^|[._])loss(_fn|_func\w*)?)$|Loss$')) AS loss_depth,
        min(depth) FILTER (suffix(function, '_call_impl')) AS module_depth,
        bool_or(regexp_matches(function, '(^|\.)generate$')) AS in_generate,
        bool_or(regexp_matches(function, '(^|\.)_?prefill$')) AS in_prefill
    FROM (SELECT *, max(depth) FILTER (suffix(function, '_call_impl')) OVER (PARTITION BY stack_id) AS model_depth FROM _stack_frames)
    GROUP BY stack_id
),
containers AS (
    SELECT process_id, model, module
    FROM _modules
    WHERE layer_number IS NULL AND (module = model OR module IN (SELECT regexp_extract(module, '(.*)\.', 1) FROM _modules))
),
described AS (
    SELECT
        s.process_id, s.site_id, s.module, phase, origin, in_generate, in_prefill,
        lower(concat_ws(' ', region, functions)) AS words,
        -- A backward site has the stack of its forward op.
        min(s.site_id) OVER (PARTITION BY s.process_id, stack_id, s.module) > o.site_id AS is_after_layers,
        -- A function that is named for the loss may run the model too, whose layers are not part of it.
        regexp_matches(op, '_loss|cross_entropy') OR suffix(module_class, 'Loss')
            OR loss_depth < coalesce(module_depth, _never()) OR (loss_depth IS NOT NULL AND is_after_layers) AS is_loss,
        -- Training has ops without a graph too, so that counts only under an outer line that never builds one.
        regexp_matches(words, '(^|[ _./])(eval|evaluate|evaluation|val|valid|validate|validation)($|[ _./])')
            OR regexp_matches(words, '(^|[ ./])test(_step|_loop|_epoch)?($|[ /])')
            OR (phase = 'forward' AND NOT bool_or(builds_graph) OVER (PARTITION BY s.process_id, outer_line)) AS is_eval,
        phase = 'forward' AND bool_or(builds_graph) OVER (PARTITION BY s.process_id, model_call) IS NOT false AS is_trained,
        min(s.site_id) FILTER (in_prefill) OVER (PARTITION BY s.process_id, outer_line) AS prefill_site_id
    FROM _sites s
    LEFT JOIN stacks USING (stack_id)
    LEFT JOIN containers c USING (process_id, module)
    LEFT JOIN _output_layers o ON (o.process_id, o.model) = (s.process_id, c.model)
)
SELECT 'eval' AS activity, process_id, site_id FROM described WHERE is_eval
UNION ALL
SELECT 'train', process_id, site_id FROM described WHERE (is_trained OR phase IN ('backward', 'optimizer')) AND is_eval IS NOT true
UNION ALL
SELECT 'loss', process_id, site_id FROM described WHERE is_loss
UNION ALL
SELECT 'checkpoint', process_id, site_id
FROM described
WHERE regexp_matches(words, '(^|[ _./])save($|[ _./])|(^|[ ./])(checkpoint|ckpt)($|[ /])') OR origin IN ('torch.save', 'state_dict')
UNION ALL
SELECT 'decode', process_id, site_id FROM described WHERE in_generate AND NOT in_prefill AND site_id > prefill_site_id
UNION ALL
SELECT DISTINCT 'logits', d.process_id, d.site_id
FROM described d
JOIN _output_layers o USING (process_id)
LEFT JOIN _block_shapes f ON (f.process_id, f.site_id) = (d.process_id, d.site_id)
WHERE if(skipped_head IS NULL, regexp_extract(shape, '(\d+)\]$', 1) = width::VARCHAR, is_loss AND is_after_layers)
    AND (d.module = o.module OR is_loss OR is_after_layers OR (d.module IS NULL AND d.site_id > o.site_id))
    AND phase <> 'optimizer'
