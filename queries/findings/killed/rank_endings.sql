-- How each rank, and each other process that did real work, ended, the first to do so first.
SELECT e.*, coalesce(ending = 'killed' AND oom_kill_ns >= last_seen_ns - $slack_ns, false) AS oom_killed
FROM _endings e
LEFT JOIN _host_pressure USING (host)
WHERE does_work AND ending <> 'dismissed'
ORDER BY last_seen_ns, rank
