-- Each kind of tensor that the selected sites made at any time, in the order of their first use.
SELECT op, pattern AS module, phase, dtype, shape, max(requested_bytes) AS bytes, min(site_id) AS site_id,
    any_value(package_file) AS library_file, any_value(package_line) AS library_line, any_value(file) AS file,
    any_value(line) AS line
FROM _block_forms
JOIN _sites USING (process_id, site_id)
JOIN (SELECT process_id, device, gpu_id FROM _devices) USING (process_id, device)
LEFT JOIN (SELECT process_id, module, pattern FROM _modules) USING (process_id, module)
WHERE phase IN ('forward', 'backward', 'other')
    AND _among(process_id, $process_ids)
    AND _among(_place(gpu_id, device), $places)
    AND _from_source(process_id, site_id, $file, $line, $call, $region)
    AND _from_op(op, $op, $exclude_op)
    AND _from_module(process_id, module, $module, $exclude_module)
    AND _one_of(phase, $phase, $exclude_phase)
    AND _in_form(dtype, shape, $dtype, $exclude_dtype, $last_dimension)
GROUP BY ALL
ORDER BY site_id
LIMIT 12
