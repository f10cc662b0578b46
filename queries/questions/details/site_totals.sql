-- All that the selected call sites allocated during the run, for each process and device.
-- A call site has no dtype or shape, and does not know which module owns a weight.
SELECT
    process_id, rank, device, gpu_id, sum(blocks) AS blocks, sum(bytes) AS bytes, max(largest_bytes) AS largest_bytes,
    first({'category': category, 'op': op, 'file': file, 'line': line} ORDER BY largest_bytes DESC, site_id) AS largest
FROM site_stats
WHERE _selected_site()
GROUP BY ALL
ORDER BY bytes DESC, rank
