-- The filters of a question. Each holds for every row when its values are NULL.
--
-- A macro without arguments reads the question's parameters, which DuckDB does not allow. So questions/statement.py
-- writes its text in place of each call. Join those below to other conditions only with AND.

-- The processes and devices that the question is about.
CREATE MACRO _in_scope() AS true
    AND _among(process_id, $process_ids)
    AND _among(_device_key(gpu_id, device), $device_keys);

-- The same, with the filters on the code that allocated.
CREATE MACRO _selected_site() AS _in_scope()
    AND _from_source(process_id, site_id, $file, $line)
    AND _from_function(process_id, site_id, $call)
    AND _from_region(process_id, site_id, $region)
    AND _from_op(op, $op, $exclude_op)
    AND _from_module(process_id, module, $module)
    AND _not_from_module(process_id, module, $exclude_module)
    AND _one_of(phase, $phase, $exclude_phase)
    AND _one_of(category, $category, $exclude_category);

-- The same, with the filters that need the blocks themselves.
CREATE MACRO _selected_block() AS _selected_site()
    AND _one_of(dtype, $dtype, $exclude_dtype)
    AND _has_last_dimension(shape, $last_dimension)
    AND _within(step, $born_min_step, $born_max_step);

-- The rows of `moments` that the question looks at: one kind on GPUs, and perhaps another in the host's memory.
CREATE MACRO _at_moment() AS moment IN ($gpu_moment, $host_moment)
    AND moment = if(gpu_id IS NULL, $host_moment, $gpu_moment)
    AND _within(oom_id, $oom_id, $oom_id);

CREATE MACRO _among(value, wanted) AS wanted IS NULL OR value IN (SELECT unnest(wanted));
CREATE MACRO _within(value, low, high) AS (low IS NULL OR value >= low) AND (high IS NULL OR value <= high);
CREATE MACRO _in_steps(step, wanted, low, high) AS _among(step, wanted) AND _within(step, low, high);
CREATE MACRO _one_of(value, wanted, excluded) AS
(wanted IS NULL OR list_contains(wanted::VARCHAR[], value)) AND list_contains(excluded::VARCHAR[], value) IS NOT true;
CREATE MACRO _has_last_dimension(shape, size) AS size IS NULL OR regexp_matches(shape, '[\[ ]' || size || '\]$');

-- A name for a device that is the same in every process: a physical GPU's id as text, or `cpu` or `pinned`.
CREATE MACRO _device_key(gpu_id, device) AS coalesce(gpu_id::VARCHAR, device);

-- A column's value if rows are grouped by it.
CREATE MACRO _key(keys, name, value) AS CASE WHEN list_contains(keys, name) THEN value END;

CREATE MACRO _module_key(keys, module, pattern, layer) AS
coalesce(_key(keys, 'module', module), _key(keys, 'module_pattern', pattern), _key(keys, 'layer', _outer_block(layer)));

-- What the model calls a block is one layer, though no other is like it and it has repeated layers inside.
CREATE MACRO _outer_block(layer) AS regexp_replace(layer, '^(.*?blocks?(\.\d+)?)\.\D.*', '\1');

-- The value that all the rows of a group have, or NULL if they differ.
CREATE MACRO _if_same(value) AS if(min(value) = max(value) AND count(value) = count(*), min(value), NULL);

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
