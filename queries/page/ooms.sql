-- The job's first OOM and its last, each with its place and its moment_id.
SELECT o.*, place, member, moment_id, count(*) OVER () AS failures
FROM ooms o
JOIN _page_members USING (process_id, device)
LEFT JOIN (SELECT oom_id, moment_id FROM moments WHERE moment = 'oom') USING (oom_id)
WHERE NOT starts_with(place, 'host')
QUALIFY oom_id IN (min(oom_id) OVER (), max(oom_id) OVER ())
ORDER BY oom_id
