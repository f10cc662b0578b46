-- The sites whose live memory keeps growing after warm-up, fastest first. They are those of the `leak` finding.
--
-- host              the machine
-- rank              the rank
-- process_id        its process
-- device            the process's own name for the device
-- gpu_uuid          the physical GPU
-- bytes             how much the site's live memory grew
-- blocks            by how many blocks
-- bytes_per_step    the slope; NULL without optimizer steps
-- bytes_per_second  the slope in time
-- first_step        the step from which growth was measured
-- last_step         the step up to which
-- op                the outermost operator
-- module            the path in the model
-- file              the innermost source file of the user's
-- line              the line that allocates, which need not be the line that keeps the reference
-- site_id           the site that grew the most, as in the view `sites`
WITH growth AS (
    FROM _leaks WHERE NOT $in_steps
    UNION ALL
    FROM _leaks_in_steps($min_step, $max_step) WHERE $in_steps
),
selected AS (
    SELECT
        host, rank, process_id, device, gpu_uuid, growth_bytes, growth_blocks, bytes_per_step, bytes_per_second,
        first_step, last_step, site_id,
        _key($keys, 'op', op) AS op, _key($keys, 'module', module) AS module, _key($keys, 'phase', phase) AS phase,
        _key($keys, 'category', category) AS category, _key($keys, 'file', file) AS file, _key($keys, 'line', line) AS line
    FROM growth
    LEFT JOIN (SELECT process_id, site_id, category FROM _sites) USING (process_id, site_id)
    WHERE true
        AND _among(process_id, $process_ids)
        AND _among(_place(gpu_id, device), $places)
        AND _from_source(process_id, site_id, $file, $line, $call, $region)
        AND _from_op(op, $op, $exclude_op)
        AND _from_module(process_id, module, $module, $exclude_module)
        AND _one_of(phase, $phase, $exclude_phase)
        AND _leaves_category(process_id, site_id, $category, $exclude_category)
),
grouped AS (
    SELECT
        host, rank, process_id, device, gpu_uuid, sum(growth_bytes) AS bytes, sum(growth_blocks) AS blocks,
        round(sum(bytes_per_step))::BIGINT AS bytes_per_step, round(sum(bytes_per_second))::BIGINT AS bytes_per_second,
        min(first_step) AS first_step, max(last_step) AS last_step, op, module, file, line,
        first(site_id ORDER BY growth_bytes DESC, site_id) AS site_id
    FROM selected
    GROUP BY ALL
)
SELECT *
FROM grouped
WHERE _within(bytes, $min_bytes, $max_bytes)
ORDER BY bytes DESC, rank, file, line, op, module
LIMIT $limit
