-- The sites inside some regions. Three activities need no marking: eval, checkpoint and train.
CREATE MACRO _sites_during(regions) AS TABLE
WITH described AS (
    SELECT
        process_id, site_id, phase, origin,
        regexp_replace(lower(coalesce(region, '')), '[ _-]', '', 'g') AS marked,
        [frame.function FOR frame IN stack IF frame.is_user] AS functions,
        lower(concat_ws(' ', region, array_to_string(functions, ' '))) AS words,
        -- Training has ops without a graph too, so that counts only under an outer line that never builds one.
        phase = 'forward' AND NOT bool_or(builds_graph) OVER (PARTITION BY process_id, stack[-1]) AS without_gradients
    FROM sites
),
activities AS (
    SELECT
        *,
        regexp_matches(words, '(^|[ _./])(eval|evaluate|evaluation|val|valid|validate|validation)($|[ _./])')
            OR regexp_matches(words, '(^|[ ./])test(_step|_loop|_epoch)?($|[ /])')
            OR coalesce(without_gradients, false) AS is_eval,
        regexp_matches(words, '(^|[ _./])save($|[ _./])|(^|[ ./])(checkpoint|ckpt)($|[ /])')
            OR coalesce(origin IN ('torch.save', 'state_dict'), false) AS is_checkpoint
    FROM described
)
SELECT process_id, site_id
FROM activities
WHERE list_has_any(
        list_append(string_split(marked, '/'), marked),
        [regexp_replace(lower(wanted), '[ _-]', '', 'g') FOR wanted IN regions]
    )
    OR (list_contains(regions, 'eval') AND is_eval)
    OR (list_contains(regions, 'checkpoint') AND is_checkpoint)
    OR (list_contains(regions, 'train') AND phase IN ('forward', 'backward', 'optimizer') AND NOT is_eval);
