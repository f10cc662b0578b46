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

CREATE MACRO _module_key(keys, module, pattern, layer) AS
coalesce(_key(keys, 'module', module), _key(keys, 'pattern', pattern), _key(keys, 'layer', layer));

-- The value that all the rows of a group have.
CREATE MACRO _agreed(value) AS if(min(value) = max(value) AND count(value) = count(*), min(value), NULL);

-- Whether most of what a site leaves behind is of some categories.
CREATE MACRO _leaves_category(process, site, wanted, excluded) AS
(wanted IS NULL AND excluded IS NULL) OR (process, site) IN (
    SELECT process_id, site_id FROM site_stats GROUP BY process_id, site_id
    HAVING _one_of(arg_max(category, (live_bytes, bytes)), wanted, excluded)
);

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

-- A shape's last size, as the width of logits or of hidden states is.
CREATE MACRO _in_form(dtype, shape, dtypes, excluded, last_dimension) AS
_one_of(dtype, dtypes, excluded)
AND (last_dimension IS NULL OR regexp_matches(shape, '[\[ ]' || last_dimension || '\]$'));
