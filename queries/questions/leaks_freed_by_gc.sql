-- What Python's garbage collector freed, by call site: tensors that reference counting alone would have kept.
--
-- bytes   freed during collections, over the whole run
-- blocks  in how many blocks
SELECT
    host, rank, process_id, device, gpu_uuid, sum(gc_bytes) AS bytes, sum(gc_blocks) AS blocks, op, module, file, line
FROM site_stats
WHERE gc_blocks > 0 AND _selected_site()
GROUP BY ALL
HAVING _within(sum(gc_bytes), $min_bytes, $max_bytes)
ORDER BY bytes DESC, rank, file, line, op, module
LIMIT $limit
