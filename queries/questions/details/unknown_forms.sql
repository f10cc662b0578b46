-- How much of what the other filters select has no known dtype or shape.
SELECT
    coalesce(sum(bytes) FILTER (dtype IS NULL), 0) AS without_dtype,
    coalesce(sum(bytes) FILTER (shape IS NULL), 0) AS without_shape,
    coalesce(sum(bytes), 0) AS bytes
FROM _held_in_detail
WHERE category <> 'workspace'
    AND _at(moment, gpu_id, oom_id, $gpu_moment, $host_moment, $oom_id)
    AND _among(process_id, $process_ids)
    AND _among(_place(gpu_id, device), $places)
    AND _from_source(process_id, site_id, $file, $line, $call, $region)
    AND _from_op(op, $op, $exclude_op)
    AND _from_module(process_id, module, $module, $exclude_module)
    AND _one_of(phase, $phase, $exclude_phase)
    AND _one_of(category, $category, $exclude_category)
    AND _within(step, $born_min_step, $born_max_step)
