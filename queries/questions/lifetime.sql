-- How much of a selection is made, held and carried over in each step. This reads every event of its processes.
--
-- host             the machine
-- rank             the rank
-- process_id       its process
-- device           the process's own name for the device
-- step             the step
-- start_bytes      live just before the step's forward pass first allocates, or else before the step does
-- peak_bytes       the most that was live at once
-- allocations      how many blocks were made during the step
-- allocated_bytes  their size, freed or not
-- freed_bytes      freed during it
-- backward_bytes   the part of those that a backward pass freed
WITH selected AS (
    SELECT process_id, device, allocation_id, bytes, allocated_ns, step, freed_ns, freed_step, freed_in, end_state
    FROM allocations
    WHERE end_state != 'lost'
        AND list_contains($scanned::INTEGER[], process_id)  -- in this form it skips the others' files
        AND _among(_place(gpu_id, device), $places)
        AND _from_source(process_id, site_id, $file, $line, $call, $region)
        AND _from_op(op, $op, $exclude_op)
        AND _from_module(process_id, module, $module, $exclude_module)
        AND _one_of(phase, $phase, $exclude_phase)
        AND _one_of(category, $category, $exclude_category)
        AND _in_form(dtype, shape, $dtype, $exclude_dtype, $last_dimension)
),
starts AS (
    SELECT process_id, device, step, coalesce(min(start_ns) FILTER (phase = 'forward'), min(start_ns)) - 1 AS ts_ns
    FROM phases
    WHERE list_contains($scanned::INTEGER[], process_id)
    GROUP BY ALL
),
changes AS (
    SELECT process_id, device, step, allocated_ns AS ts_ns, allocation_id, bytes FROM selected
    UNION ALL BY NAME
    SELECT process_id, device, freed_step AS step, freed_ns AS ts_ns, allocation_id, -bytes AS bytes, freed_in
    FROM selected
    WHERE end_state = 'freed'
    UNION ALL BY NAME
    SELECT *, 0 AS bytes FROM starts SEMI JOIN selected USING (process_id, device)
),
levels AS (
    SELECT
        *,
        sum(bytes) OVER (
            PARTITION BY process_id, device ORDER BY ts_ns NULLS FIRST, allocation_id, bytes DESC ROWS UNBOUNDED PRECEDING
        ) AS level
    FROM changes
)
SELECT
    host, rank, process_id, device, step,
    max(level) FILTER (bytes = 0) AS start_bytes,
    max(greatest(level, level - bytes)) AS peak_bytes,
    count(*) FILTER (bytes > 0) AS allocations,
    sum(greatest(bytes, 0)) AS allocated_bytes,
    sum(greatest(-bytes, 0)) AS freed_bytes,
    sum(if(freed_in = 'backward', -bytes, 0)) AS backward_bytes
FROM levels
JOIN (SELECT process_id, host, rank FROM _processes) USING (process_id)
WHERE step IS NOT NULL
    AND _in_steps(step, $steps, $min_step, $max_step)
GROUP BY ALL
ORDER BY rank, process_id, device, step
LIMIT $limit
