-- When the selected blocks together held the most, in each process and device. This reads every event.
WITH selected AS (
    SELECT process_id, device, allocation_id, bytes, allocated_ns, freed_ns, end_state
    FROM allocations
    WHERE end_state != 'lost'
        AND list_contains($process_ids::INTEGER[], process_id)  -- in this form it skips the others' files
        AND _among(_place(gpu_id, device), $places)
        AND _from_source(process_id, site_id, $file, $line, $call, $region)
        AND _from_op(op, $op, $exclude_op)
        AND _from_module(process_id, module, $module, $exclude_module)
        AND _one_of(phase, $phase, $exclude_phase)
        AND _one_of(category, $category, $exclude_category)
        AND _in_form(dtype, shape, $dtype, $exclude_dtype, $last_dimension)
),
changes AS (
    SELECT process_id, device, allocated_ns AS ts_ns, allocation_id AS seq, bytes FROM selected
    UNION ALL
    SELECT process_id, device, freed_ns, allocation_id, -bytes FROM selected WHERE end_state = 'freed'
),
levels AS (
    SELECT
        *,
        sum(bytes) OVER (PARTITION BY process_id, device ORDER BY ts_ns, seq, bytes DESC ROWS UNBOUNDED PRECEDING) AS level
    FROM changes
)
SELECT
    process_id, device, arg_max(ts_ns, (level, -seq)) AS ts_ns, arg_max(seq, (level, -seq)) AS seq, max(level) AS bytes
FROM levels
WHERE bytes > 0
GROUP BY ALL
