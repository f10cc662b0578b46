-- What each path keeps alive in each process's usual heap scan. A device that the scan found empty has a row of 0 bytes.
SELECT process_id, device, path, coalesce(sum(bytes), 0)::BIGINT AS bytes, c.reason, c.step, c.complete, is_fatal
FROM _chosen_heap_scans c
LEFT JOIN keepers USING (process_id, device, census_id)
WHERE choice = 'usual'
GROUP BY ALL
