-- The largest kinds of tensor that the selected call sites allocated at any time, in the order of their first use.
SELECT op, pattern AS module, phase, dtype, shape, max(requested_bytes) AS bytes, min(site_id) AS site_id,
    any_value(library_file) AS library_file, any_value(library_line) AS library_line, any_value(file) AS file,
    any_value(line) AS line
FROM _block_shapes
JOIN _sites USING (process_id, site_id)
JOIN (SELECT process_id, device, gpu_id FROM _devices) USING (process_id, device)
LEFT JOIN (SELECT process_id, module, pattern FROM _modules) USING (process_id, module)
WHERE phase IN ('forward', 'backward', 'other')
    AND _selected_site()
    AND _one_of(dtype, $dtype, $exclude_dtype)
    AND _has_last_dimension(shape, $last_dimension)
GROUP BY op, pattern, phase, dtype, shape
QUALIFY row_number() OVER (ORDER BY max(requested_bytes) DESC, min(site_id)) <= 10
ORDER BY min(site_id)
