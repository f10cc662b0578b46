-- The site of the largest block that a process ever had on a device.
SELECT largest_bytes, category, op, file, line
FROM site_stats
WHERE process_id = $process AND device = $device
    AND _from_source(process_id, site_id, $file, $line, $call, $region)
    AND _from_op(op, $op, $exclude_op)
    AND _from_module(process_id, module, $module, $exclude_module)
    AND _one_of(phase, $phase, $exclude_phase)
    AND _one_of(category, $category, $exclude_category)
ORDER BY largest_bytes DESC, site_id
LIMIT 1
