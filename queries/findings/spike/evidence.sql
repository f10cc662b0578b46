-- The most specific spike of each process on the devices where it works. An OOM's finding covers the peak at a failure.
SELECT
    process_id, rank, s.* EXCLUDE (process_id),
    coalesce(package_file, library_file) AS library_file, coalesce(package_line, library_line) AS library_line
FROM _spikes s
JOIN (SELECT process_id, device, rank FROM _devices) USING (process_id, device)
LEFT JOIN (SELECT process_id, site_id, package_file, package_line, library_file, library_line FROM _sites)
    USING (process_id, site_id)
WHERE (device <> 'cpu' OR process_id NOT IN (SELECT process_id FROM peaks WHERE gpu_id IS NOT NULL))
    AND process_id NOT IN (SELECT process_id FROM ooms)
QUALIFY row_number() OVER (PARTITION BY process_id, device ORDER BY list_position($causes, cause), bytes DESC, line) = 1
ORDER BY bytes DESC, process_id, device
