-- The failed allocation that counts as the failure: the first that ended a process, or else the first of all.
SELECT *
FROM _oom_causes
WHERE moment_id IS NOT NULL AND _in_scope()
    AND _in_steps(step, $steps, $min_step, $max_step)
ORDER BY outcome = 'survived', ts_ns, oom_id
LIMIT 1
