-- What the filters of a question mean. Each holds for every row when its values are NULL.
CREATE MACRO _among(value, wanted) AS wanted IS NULL OR value IN (SELECT unnest(wanted));
CREATE MACRO _within(value, low, high) AS (low IS NULL OR value >= low) AND (high IS NULL OR value <= high);
CREATE MACRO _in_steps(step, wanted, low, high) AS _among(step, wanted) AND _within(step, low, high);
CREATE MACRO _one_of(value, wanted, excluded) AS
(wanted IS NULL OR list_contains(wanted::VARCHAR[], value)) AND list_contains(excluded::VARCHAR[], value) IS NOT true;

-- One name for where memory is: a physical GPU's id as text, or `cpu` or `pinned`.
CREATE MACRO _place(gpu_id, device) AS coalesce(gpu_id::VARCHAR, device);

-- One kind of moment is wanted on GPUs, and perhaps another in the host's memory.
CREATE MACRO _at(moment, gpu_id, oom_id, on_gpus, on_hosts, wanted_oom) AS
moment IN (on_gpus, on_hosts) AND moment = if(gpu_id IS NULL, on_hosts, on_gpus)
    AND _within(oom_id, wanted_oom, wanted_oom);

-- A column's value if rows are grouped by it.
CREATE MACRO _key(keys, name, value) AS CASE WHEN list_contains(keys, name) THEN value END;

-- Whether an op is one of `names`. A name without a namespace ignores underscores, so `layernorm` finds
-- aten::layer_norm and aten::native_layer_norm_backward, and `conv` finds every convolution.
CREATE MACRO _is_op(op, names) AS coalesce(list_bool_or([
    CASE
        WHEN contains(wanted, '::') THEN lower(op) = lower(wanted)
        WHEN lower(wanted) = 'conv' THEN regexp_matches(op, 'conv(\d|olution|_transpose)')
        ELSE regexp_replace(lower(op), '^.*::(native_)?|_backward(_data)?$|_', '', 'g')
            = replace(lower(wanted), '_', '')
    END
    FOR wanted IN names
]), false);

CREATE MACRO _from_op(op, wanted, excluded) AS
(wanted IS NULL OR _is_op(op, wanted::VARCHAR[])) AND NOT _is_op(op, excluded::VARCHAR[]);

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

CREATE MACRO _from_module(module, class, wanted, excluded) AS
(wanted IS NULL OR _is_in_module(module, class, wanted::VARCHAR[]))
AND (excluded IS NULL OR NOT _is_in_module(module, class, excluded::VARCHAR[]));
