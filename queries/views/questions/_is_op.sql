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
