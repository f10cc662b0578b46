-- Without heap scans no variable is known, and a job that was cut short early has not shown what it reads later.
SELECT process_id
FROM _processes
LEFT JOIN _run_lengths USING (process_id)
WHERE process_id NOT IN (SELECT process_id FROM _raw_censuses) OR (exit_state <> 'clean' AND coalesce(steps, 0) < 2)
