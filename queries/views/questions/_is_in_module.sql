-- Whether a module is, or lies inside, one of `names`. A name is a run of the path's parts (`3.mlp`, `h.*.attn`),
-- a word of its path or class (`attn`, `Linear`), or `layer N` for the first number in the path.
CREATE MACRO _is_in_module(module, module_class, names) AS coalesce(list_bool_or([
    CASE
        WHEN regexp_full_match(wanted, 'layer \d+')
            THEN regexp_extract(module, '(?:^|\.)(?:layer|block)?(\d+)(?:\.|$)', 1) = wanted[7:]
        WHEN regexp_full_match(wanted, '[A-Za-z_]{3,}')
            THEN contains(lower(concat_ws(' ', module, module_class)), lower(wanted))
        ELSE lower(module_class) = lower(wanted) OR regexp_matches(
            lower(module),
            '(^|\.)' || replace(regexp_escape(regexp_replace(lower(wanted), '^model\.', '')), '\*', '[^.]*') || '(\.|$)'
        )
    END
    FOR wanted IN names
]), false);
