-- What `sites` shows, without the frames, and with the columns that only other queries need.
CREATE TABLE _sites AS
SELECT
    s.* EXCLUDE (stack) REPLACE (
        coalesce(new_name, s.module) AS module,
        -- These make storage without any operator.
        coalesce(s.op, if(k.origin IN ('torch.load', 'deepcopy'), k.origin, NULL)) AS op
    ),
    stack_id,
    k.file, k.line, k.function, k.innermost_file, k.innermost_line, k.innermost_function, k.origin,
    k.library_file, k.library_line, k.library_function,
    coalesce(k.origins, []) AS origins,
    coalesce(k.call, s.op) AS call,
    CASE
        WHEN mode = 'imported' THEN 'unknown'  -- an importer labels all that its file can prove
        WHEN collective IS NOT NULL OR (s.op = 'aten::empty' AND ends_in_ddp) THEN 'communication'
        WHEN k.in_kv_cache AND builds_graph IS NOT true THEN 'kv_cache'  -- in training, autograd needs them anyway
        WHEN k.category IS NOT NULL THEN k.category
        WHEN phase = 'forward' THEN 'activation'
        WHEN phase IN ('backward', 'optimizer') THEN 'temporary'
        WHEN list_contains(k.origins, 'torch.load') THEN 'loaded'
        ELSE 'unknown'
    END AS category
FROM _raw_sites s
LEFT JOIN _site_stacks USING (process_id, site_id)
LEFT JOIN _stacks k USING (stack_id)
LEFT JOIN _processes USING (process_id)
LEFT JOIN _renamed_modules USING (process_id, module)
