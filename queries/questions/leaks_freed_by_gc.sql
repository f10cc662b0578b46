-- What the cycle collector freed, by site: tensors that reference counting alone would have kept.
--
-- host        the machine
-- rank        the rank
-- process_id  its process
-- device      the process's own name for the device
-- gpu_uuid    the physical GPU
-- bytes       freed inside collections, over the whole run
-- blocks      in how many blocks
-- op          the outermost operator that allocated them
-- module      the path in the model
-- file        the innermost source file of the user's
-- line        the line in that file
WITH freed AS (
    SELECT
        host, rank, process_id, device, gpu_uuid, sum(gc_bytes) AS bytes, sum(gc_blocks) AS blocks,
        op, module, file, line
    FROM site_stats
    WHERE gc_blocks > 0
        AND _among(process_id, $process_ids)
        AND _among(_place(gpu_id, device), $places)
        AND _from_source(process_id, site_id, $file, $line, $call, $region)
        AND _from_op(op, $op, $exclude_op)
        AND _from_module(process_id, module, $module, $exclude_module)
        AND _one_of(phase, $phase, $exclude_phase)
        AND _one_of(category, $category, $exclude_category)
    GROUP BY ALL
)
SELECT *
FROM freed
WHERE _within(bytes, $min_bytes, $max_bytes)
ORDER BY bytes DESC, rank, file, line, op, module
LIMIT $limit
