-- How each rank ended, the first to do so first.
SELECT e.*, coalesce(ending = 'killed' AND oom_kill_ns >= last_seen_ns - $slack_ns, false) AS oom_killed
FROM _endings e
LEFT JOIN _host_pressure USING (host)
WHERE rank IS NOT NULL
ORDER BY last_seen_ns, rank
