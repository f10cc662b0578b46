-- Three samples show a slope. With fewer, RSS must have stayed level from before the work to the end.
SELECT process_id
FROM _processes
LEFT JOIN _after_warm_up USING (process_id)
LEFT JOIN (SELECT process_id, ts_ns, rss_bytes FROM host_memory) USING (process_id)
GROUP BY process_id
HAVING count(*) FILTER (ts_ns BETWEEN from_ns AND until_ns) < 3
    AND (max(rss_bytes) - arg_max(rss_bytes, ts_ns) FILTER (ts_ns <= from_ns) < _growth_limits().least_bytes) IS NOT true
