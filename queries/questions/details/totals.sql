-- What each process has allocated on the selected devices at the selected moments, and how much of it was selected.
WITH selected AS (
    SELECT process_id, device, sum(bytes) AS selected_bytes, count(*) AS selected_blocks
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
)
SELECT
    process_id, host, rank, device, gpu_id, gpu_uuid, ts_ns, allocated_bytes, exact,
    coalesce(selected_bytes, 0) AS selected_bytes, coalesce(selected_blocks, 0) AS selected_blocks
FROM moments
LEFT JOIN selected USING (process_id, device)
WHERE _at(moment, gpu_id, oom_id, $gpu_moment, $host_moment, $oom_id)
    AND _among(_place(gpu_id, device), $places)
ORDER BY rank, process_id, device
