-- Every source line that allocated, with what makes it recognisable after it has moved.
SELECT
    coalesce(sites.file, innermost_file) AS file,
    coalesce(sites.line, innermost_line) AS line,
    coalesce(min(CASE WHEN sites.file IS NULL THEN innermost_function ELSE function END), '') AS function,
    list(DISTINCT coalesce(sites.op, '')) AS ops,
    list(DISTINCT coalesce(sites.module, '')) AS modules,
    max(largest_bytes) AS largest_bytes
FROM site_stats
JOIN _sites AS sites USING (process_id, site_id)
WHERE coalesce(sites.line, innermost_line) IS NOT NULL
GROUP BY ALL
ORDER BY 1, 2
