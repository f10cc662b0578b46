-- The failed allocation that counts as the failure: the last one of the first process that did not end cleanly,
-- or else the first that was survived.
SELECT oom_id, ts_ns
FROM ooms
JOIN (SELECT process_id, exit_state FROM _processes) USING (process_id)
WHERE oom_id IN (SELECT oom_id FROM moments WHERE moment = 'oom')
    {parts/who}
    {parts/where}
    {parts/steps}
ORDER BY (exit_state != 'clean' AND oom_id = max(oom_id) OVER (PARTITION BY process_id)) DESC, ts_ns, oom_id
LIMIT 1
