-- All that the selected sites allocated during the run, for each process and device.
-- Sites know nothing of forms, nor of the module that owns a weight.
SELECT
    process_id, rank, device, gpu_id, sum(blocks) AS blocks, sum(bytes) AS bytes, max(largest_bytes) AS largest_bytes
FROM site_stats
WHERE true
    AND _among(process_id, $process_ids)
    AND _among(_place(gpu_id, device), $places)
    AND _from_source(process_id, site_id, $file, $line, $call, $region)
    AND _from_op(op, $op, $exclude_op)
    AND _from_module(process_id, module, $module, $exclude_module)
    AND _one_of(phase, $phase, $exclude_phase)
    AND _one_of(category, $category, $exclude_category)
GROUP BY ALL
ORDER BY bytes DESC, rank
