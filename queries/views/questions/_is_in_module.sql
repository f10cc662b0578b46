-- Whether a module is, or lies inside, one of `names`. A name is a run of the path's parts (`3.mlp`, `h.*.attn`) or a
-- word of its path or class (`attn`, `Linear`). `layer N` is the first number in the path, and narrows the other names.
CREATE MACRO _is_in_module(module, module_class, names) AS
module IS NOT NULL
AND coalesce(list_bool_or([
    regexp_extract(module, '(?:^|\.)(?:layer|block)?(\d+)(?:\.|$)', 1) = wanted[7:]
    FOR wanted IN names IF regexp_full_match(wanted, 'layer \d+')
]), true)
AND coalesce(list_bool_or([
    CASE
        WHEN regexp_full_match(wanted, '[A-Za-z_]{3,}')
            THEN contains(lower(concat_ws(' ', module, module_class)), lower(wanted))
        ELSE lower(coalesce(module_class, '')) = lower(wanted) OR regexp_matches(
            lower(coalesce(module, '')),
            '(^|\.)' || replace(regexp_escape(regexp_replace(lower(wanted), '^model\.', '')), '\*', '[^.]*') || '(\.|$)'
        )
    END
    FOR wanted IN names IF NOT regexp_full_match(wanted, 'layer \d+')
]), true);
