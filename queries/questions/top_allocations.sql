-- What is live at each GPU's peak, largest first. On the CPU each process is taken at its own peak.
--
-- host           the machine
-- gpu_uuid       the physical GPU; NULL for the CPU, or if unknown
-- gpu_id         the GPU's number within this trace
-- device         the process's own name for the device
-- rank           the rank that holds the memory
-- process_id     its process
-- bytes          live bytes
-- blocks         live blocks
-- op             the outermost operator. This and the next five are NULL unless rows are grouped by them
-- module         the path in the model
-- category       what the memory is for
-- phase          when in a step it was allocated
-- file           the innermost source file of the user's
-- line           the line in that file
-- allocation_id  the block, when grouped by block
-- step           the step in which that block was allocated
-- owner          the parameter or buffer that the block is, or belongs to
-- ts_ns          the instant
-- exact          false if events around the instant are missing
WITH grouped AS (
    SELECT
        host, gpu_uuid, gpu_id, device, rank, process_id, sum(bytes) AS bytes, count(*) AS blocks,
        _key($keys, 'op', op) AS op, _key($keys, 'module', module) AS module,
        _key($keys, 'category', category) AS category, _key($keys, 'phase', phase) AS phase,
        _key($keys, 'file', file) AS file, _key($keys, 'line', line) AS line,
        _key($keys, 'block', allocation_id) AS allocation_id, _key($keys, 'block', step) AS step,
        _key($keys, 'block', owner) AS owner, ts_ns, exact
    FROM _held
    WHERE NOT deferred
        AND _at(moment, gpu_id, oom_id, $gpu_moment, $host_moment, $oom_id)
        AND _among(process_id, $process_ids)
        AND _among(_place(gpu_id, device), $places)
        AND _from_source(process_id, site_id, $file, $line, $call, $region)
        AND _from_op(op, $op, $exclude_op)
        AND _from_module(module, module_class, $module, $exclude_module)
        AND _one_of(phase, $phase, $exclude_phase)
        AND _one_of(category, $category, $exclude_category)
        AND _within(step, $born_min_step, $born_max_step)
    GROUP BY ALL
)
SELECT *
FROM grouped
WHERE _within(bytes, $min_bytes, $max_bytes)
QUALIFY row_number() OVER (
    PARTITION BY host, _place(gpu_id, device),
        CASE WHEN $per_rank OR (gpu_id IS NULL AND $per_cpu_rank) THEN process_id END
    ORDER BY bytes DESC, file, line, op, module, category, phase, rank, allocation_id
) <= $most
ORDER BY bytes DESC, file, line, op, module, category, phase, rank, device, allocation_id
