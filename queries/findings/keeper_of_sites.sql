-- The reference that kept the most alive of what the given call sites allocated.
WITH merged AS (
    SELECT DISTINCT process_id, device, merged_id AS site_id FROM subjects JOIN _merged_sites USING (process_id, site_id)
)
SELECT arg_max(keeper, (keeper.bytes, keeper.scan_ns)) AS keeper, sum(site_bytes)::BIGINT AS bytes
FROM merged
JOIN _site_keepers USING (process_id, device, site_id)
GROUP BY keeper.name
ORDER BY bytes DESC, keeper.name
LIMIT 1
