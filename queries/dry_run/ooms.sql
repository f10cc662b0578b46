-- The failed allocations, the last first, with how many steps the process finished afterwards.
SELECT process_id, o.rank, device, step, op, file, line, coalesce(steps, 0) - coalesce(step, 0) AS later_steps
FROM ooms o
LEFT JOIN _run_lengths USING (process_id)
ORDER BY oom_id DESC
