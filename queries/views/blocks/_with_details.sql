-- Add to described blocks what `_modules` says of their module, their dtype and their shape.
-- A weight's form is also that of its gradient and state, if those have as many elements.
CREATE MACRO _with_details(blocks) AS TABLE
SELECT
    b.* EXCLUDE (module_class, owner_dtype, owner_shape, owner_elements),
    coalesce(b.module_class, m.module_class) AS module_class,
    pattern, part, trunk, layer, layer_number, own_part, own_trunk,
    coalesce(f.dtype, if(requested_bytes = owner_elements * _item_bytes(owner_dtype), owner_dtype, NULL)) AS dtype,
    if(requested_bytes = owner_elements * _item_bytes(coalesce(f.dtype, owner_dtype)), owner_shape, f.shape) AS shape
FROM query_table(blocks) b
LEFT JOIN _block_forms f USING (process_id, device, site_id, requested_bytes)
LEFT JOIN _modules m USING (process_id, module)
