-- How much of a selection is allocated, held and carried over in each step.
--
-- step             the step
-- start_bytes      live just before the step's forward pass first allocates, or else before the step does
-- peak_bytes       the most that was live at once
-- allocations      how many blocks were allocated during the step
-- allocated_bytes  their size, freed or not
-- freed_bytes      bytes freed during the step
-- backward_bytes   the part of those that a backward pass freed
SELECT
    host, rank, process_id, device, step,
    max(level) FILTER (bytes = 0) AS start_bytes,
    max(greatest(level, level - bytes)) AS peak_bytes,
    count(*) FILTER (bytes > 0) AS allocations,
    sum(greatest(bytes, 0)) AS allocated_bytes,
    sum(greatest(-bytes, 0)) AS freed_bytes,
    sum(if(freed_in = 'backward', -bytes, 0)) AS backward_bytes
FROM _running_total()
JOIN (SELECT process_id, host, rank FROM _processes) USING (process_id)
WHERE step IS NOT NULL
    AND _in_steps(step, $steps, $min_step, $max_step)
GROUP BY ALL
ORDER BY rank, process_id, device, step
LIMIT $limit
