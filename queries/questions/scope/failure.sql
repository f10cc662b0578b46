-- The failed allocation that counts as the failure: the first that ended a process, or else the first of all.
SELECT oom_id, ts_ns
FROM _oom_causes
WHERE moment_id IS NOT NULL
    {parts/who}
    {parts/where}
    {parts/steps}
ORDER BY outcome = 'survived', ts_ns, oom_id
LIMIT 1
