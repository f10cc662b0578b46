-- What ranks allocated, at any time, on GPUs that are not their own.
SELECT
    process_id, rank, device, op, file, line,
    sum(blocks) AS blocks, sum(bytes) AS bytes, sum(live_bytes) AS live_bytes
FROM site_stats
SEMI JOIN (FROM devices WHERE stray) USING (process_id, device)
WHERE _selected_site()
GROUP BY ALL
ORDER BY bytes DESC, rank, file, line
