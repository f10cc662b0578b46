-- What the selected blocks are for, on each selected device.
SELECT gpu_id, category, sum(bytes) AS bytes
FROM _held_in_detail
WHERE true
    AND _at(moment, gpu_id, oom_id, $gpu_moment, $host_moment, $oom_id)
    AND _among(process_id, $process_ids)
    AND _among(_place(gpu_id, device), $places)
    AND _from_source(process_id, site_id, $file, $line, $call, $region)
    AND _from_op(op, $op, $exclude_op)
    AND _from_module(process_id, module, $module, $exclude_module)
    AND _one_of(phase, $phase, $exclude_phase)
    AND _one_of(category, $category, $exclude_category)
    AND _in_form(dtype, shape, $dtype, $exclude_dtype, $last_dimension)
    AND _within(step, $born_min_step, $born_max_step)
GROUP BY ALL
ORDER BY bytes DESC, category
