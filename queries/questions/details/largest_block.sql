-- The call site of the largest selected block at any time.
SELECT largest_bytes, category, op, file, line
FROM site_stats
WHERE _selected_site()
ORDER BY largest_bytes DESC, site_id
LIMIT 1
