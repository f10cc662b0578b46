-- One row per process, device and reason for which growth is no leak.
SELECT
    process_id, rank, device, excuse,
    sum(growth_bytes)::BIGINT AS grown_bytes,
    arg_max(keeper, (keeper.bytes, keeper.name)) AS keeper,
    unnest(arg_max({'file': file, 'line': line, 'op': op}, (growth_bytes, -site_id))),
    list(site_id ORDER BY site_id) AS site_ids
FROM _judged_growth
WHERE excuse IS NOT NULL
GROUP BY process_id, rank, device, excuse
HAVING grown_bytes >= _leak_limits().least_bytes
ORDER BY grown_bytes DESC, process_id, device, excuse
