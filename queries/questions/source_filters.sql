-- Whether a file is one of `names`: the end of a path, or a package's folder with a slash after it.
CREATE MACRO _is_file(file, names) AS list_bool_or([
    wanted <> '' AND if(suffix(wanted, '/'), contains('/' || replace(file, '\', '/'), '/' || wanted),
        suffix('/' || replace(file, '\', '/'), '/' || regexp_replace(replace(wanted, '\', '/'), '^\.?/', '')))
    FOR wanted IN names
]);

-- For each stack, its innermost line in some files of a library.
CREATE MACRO _innermost_in(files) AS TABLE
SELECT stack_id, arg_min(file, depth) AS named_file, arg_min(line, depth) AS named_line
FROM _stack_frames
WHERE files IS NOT NULL AND NOT is_user AND _is_file(file, files)
GROUP BY stack_id;

-- The call sites of some files ('' for any of the user's) and a line (0 for any).
-- A line includes what the code that it calls allocates. A whole file of the user's does not, or the main script
-- would match everything.
CREATE MACRO _sites_at(files, wanted_line) AS TABLE
SELECT DISTINCT process_id, site_id
FROM (SELECT process_id, site_id, file AS own_file, unnest(stack) AS frame FROM sites)
WHERE (_is_file(frame.file, files) OR (files = [''] AND frame.is_user))
    AND (frame.line = wanted_line OR (wanted_line = 0 AND (frame.file = own_file OR NOT frame.is_user)));

-- The call sites that have a call on their stack: `torch.load`, `train_step`, `Trainer.fit` or a class's name.
CREATE MACRO _sites_inside(wanted) AS TABLE
SELECT DISTINCT process_id, site_id
FROM (SELECT process_id, site_id, call, origin, unnest(stack) AS frame FROM sites)
WHERE wanted IN (origin, rtrim(call, '()'))
    OR (
        list_contains(string_split(lower(frame.function), '.'), lower(string_split(wanted, '.')[-1]))
        AND NOT (prefix(wanted, 'torch.') AND NOT regexp_matches(frame.file, '(^|[/\\])torch[/\\]'))
    );

-- The call sites inside some regions. Four activities need no marking: eval, checkpoint, train and loss.
CREATE MACRO _sites_during(regions) AS TABLE
WITH described AS (
    SELECT
        process_id, site_id, phase, origin,
        regexp_replace(lower(coalesce(region, '')), '[ _-]', '', 'g') AS marked,
        [frame.function FOR frame IN stack IF frame.is_user] AS functions,
        lower(concat_ws(' ', region, array_to_string(functions, ' '))) AS words,
        -- A function that is named for the loss may run the model too, so it counts only inside the innermost module.
        regexp_matches(op, '_loss|cross_entropy') OR suffix(module_class, 'Loss') OR list_bool_or([
            regexp_matches(frame.function, '(?i:(^|[._])loss(_fn|_func\w*)?)$|Loss$')
            FOR frame IN stack[:coalesce(list_position([suffix(f.function, '_call_impl') FOR f IN stack], true), len(stack))]
        ]) AS is_loss,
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
    OR (list_contains(regions, 'loss') AND is_loss)
    OR (list_contains(regions, 'checkpoint') AND is_checkpoint)
    OR (list_contains(regions, 'train') AND phase IN ('forward', 'backward', 'optimizer') AND NOT is_eval);

CREATE MACRO _from_source(process, site, files, wanted_line, wanted_call, regions) AS
(files IS NULL OR (process, site) IN (FROM _sites_at(files::VARCHAR[], wanted_line)))
AND (wanted_call IS NULL OR (process, site) IN (FROM _sites_inside(wanted_call::VARCHAR)))
AND (regions IS NULL OR (process, site) IN (FROM _sites_during(regions::VARCHAR[])));
