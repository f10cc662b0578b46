-- What each path keeps in each process's usual census. A census that found a device empty has one row of no bytes.
SELECT process_id, device, path, coalesce(sum(bytes), 0)::BIGINT AS bytes, c.reason, c.step, c.complete, is_fatal
FROM _census_choices c
LEFT JOIN keepers USING (process_id, device, census_id)
WHERE choice = 'usual'
GROUP BY ALL
