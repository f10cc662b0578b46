-- Cache that is unused in many private pools, and the line that reserved the most of them.
WITH reserving AS (
    SELECT process_id, device, file, line, sum(in_pools) AS bytes
    FROM _reserved_by_site
    JOIN _sites USING (process_id, site_id)
    GROUP BY ALL
)
SELECT process_id, rank, device, file, line, pools, pool_bytes, pool_free_bytes
FROM _private_pools
JOIN _devices USING (process_id, device)
LEFT JOIN reserving USING (process_id, device)
WHERE pool_free_bytes >= _cache_limits().least_bytes
QUALIFY row_number() OVER (PARTITION BY process_id, device ORDER BY bytes DESC, line) = 1
ORDER BY pool_free_bytes DESC, process_id
