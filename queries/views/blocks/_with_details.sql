-- Adds to described blocks their module's columns from `_modules`, their dtype and their shape. A weight's dtype and
-- shape also apply to its gradient and optimizer state, if those have as many elements.
CREATE MACRO _with_details(blocks) AS TABLE
SELECT
    b.* EXCLUDE (module_class, owner_dtype, owner_shape, owner_elements),
    coalesce(b.module_class, m.module_class) AS module_class,
    pattern, part, trunk, layer, layer_number, own_part, own_trunk,
    coalesce(f.dtype, if(requested_bytes = owner_elements * _item_bytes(owner_dtype), owner_dtype, NULL)) AS dtype,
    if(requested_bytes = owner_elements * _item_bytes(coalesce(f.dtype, owner_dtype)), owner_shape, f.shape) AS shape
FROM query_table(blocks) b
LEFT JOIN _block_shapes f USING (process_id, device, site_id, requested_bytes)
LEFT JOIN _modules m USING (process_id, module)
