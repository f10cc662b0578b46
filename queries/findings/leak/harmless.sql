-- One row per process, device and reason for which growth is no leak.
SELECT
    process_id, rank, device, harmless_reason,
    sum(growth_bytes)::BIGINT AS grown_bytes,
    arg_max(keeper, (keeper.bytes, keeper.name)) AS keeper,
    unnest(arg_max({'file': file, 'line': line, 'op': op}, (growth_bytes, -site_id))),
    list(site_id ORDER BY site_id) AS site_ids
FROM _classified_growth
WHERE harmless_reason IS NOT NULL
GROUP BY process_id, rank, device, harmless_reason
HAVING grown_bytes >= _leak_limits().least_bytes
ORDER BY grown_bytes DESC, process_id, device, harmless_reason
