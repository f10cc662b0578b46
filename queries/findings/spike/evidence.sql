-- The most specific spike of each process on the devices where it works. An OOM's finding covers the peak at a failure.
SELECT
    process_id, rank, s.* EXCLUDE (process_id),
    coalesce(library_file, innermost_file) AS called_file, coalesce(library_line, innermost_line) AS called_line
FROM _spikes s
JOIN (SELECT process_id, device, rank FROM _devices) USING (process_id, device)
LEFT JOIN (SELECT process_id, site_id, library_file, library_line, innermost_file, innermost_line FROM _sites)
    USING (process_id, site_id)
WHERE (device <> 'cpu' OR process_id NOT IN (SELECT process_id FROM peaks WHERE gpu_id IS NOT NULL))
    AND process_id NOT IN (SELECT process_id FROM ooms)
QUALIFY row_number() OVER (PARTITION BY process_id, device ORDER BY list_position($causes, cause), bytes DESC, line) = 1
ORDER BY bytes DESC, process_id, device
