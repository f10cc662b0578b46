-- All that the selected sites allocated during the run, for each process and device.
SELECT
    process_id, rank, device, gpu_id, sum(blocks) AS blocks, sum(bytes) AS bytes, max(largest_bytes) AS largest_bytes,
    sum(live_bytes) AS live_bytes
FROM site_stats
LEFT JOIN (SELECT process_id, site_id, module_class FROM _sites) USING (process_id, site_id)
WHERE true
    {parts/block}
GROUP BY ALL
ORDER BY bytes DESC, rank
