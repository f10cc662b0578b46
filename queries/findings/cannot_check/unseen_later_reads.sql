-- Without heap scans no variable is known, and a job that was cut short early has not shown what it reads later.
SELECT process_id FROM _possible_waste ANTI JOIN _raw_block_keepers USING (process_id) ANTI JOIN _raw_censuses USING (process_id)
UNION
SELECT process_id FROM _processes LEFT JOIN _run_lengths USING (process_id) WHERE exit_state <> 'clean' AND coalesce(steps, 0) < 2
