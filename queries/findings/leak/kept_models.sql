-- The job's own collections that gain a model again and again, as an ensemble's does.
SELECT
    process_id, rank, device, arg_max(keeper, keeper.bytes) AS keeper, max(keeper.bytes) AS held_bytes,
    arg_max(file, growth_bytes) AS file, arg_max(line, growth_bytes) AS line, list(DISTINCT site_id) AS site_ids
FROM _growing_keepers
JOIN _growth USING (process_id, device, site_id)
JOIN _sites USING (process_id, site_id)
JOIN (SELECT process_id, rank FROM _processes) USING (process_id)
WHERE purpose = 'kept models'
GROUP BY process_id, rank, device, keeper.name
HAVING held_bytes >= _leak_limits().least_bytes
ORDER BY held_bytes DESC, process_id, device
