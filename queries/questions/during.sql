-- The highest point of a phase, in each process and device.
SELECT process_id, device, peak_ns AS ts_ns, peak_seq AS seq
FROM phases
WHERE phase = $during
    AND _in_steps(step, $steps, $min_step, $max_step)
QUALIFY row_number() OVER (PARTITION BY process_id, device ORDER BY peak_allocated_bytes DESC, peak_seq) = 1
