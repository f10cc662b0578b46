-- When each place's live allocations can be listed: its peak, its first and last OOM, any OOM at one of $times, and the end.
WITH placed AS (
    SELECT
        place, moment_id, ts_ns, seq, allocated_bytes, exact, oom_id,
        CASE moment WHEN 'gpu_peak' THEN 'peak' WHEN 'oom' THEN 'oom-' || oom_id ELSE moment END AS name,
        if(moment = 'oom', member, NULL) AS member
    FROM moments
    JOIN _page_members USING (process_id, device)
    WHERE list_contains($places, place)
        AND (moment = 'instant' OR NOT starts_with(place, 'host'))
        AND NOT (moment = 'peak' AND gpu_id IS NOT NULL)
    QUALIFY oom_id IS NULL OR oom_id IN (min(oom_id) OVER (PARTITION BY place), max(oom_id) OVER (PARTITION BY place))
        OR list_contains($times::BIGINT[], ts_ns)
)
SELECT
    place, name, member, list(moment_id) AS moment_ids, coalesce(max(ts_ns), max(seq)) AS position,
    sum(allocated_bytes) AS bytes, bool_and(exact) AS exact
FROM placed
GROUP BY place, name, member, oom_id
ORDER BY place, oom_id NULLS LAST, name DESC
