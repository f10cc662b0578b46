-- Each process's peak on each device. Processes that have no rank count together as their highest.
SELECT DISTINCT ON (rank, device) process_id, rank, device, peak_allocated_bytes AS bytes, phase, does_work
FROM peaks
JOIN (SELECT process_id, does_work FROM _processes) USING (process_id)
LEFT JOIN (SELECT process_id, site_id AS peak_site_id, phase FROM _sites) USING (process_id, peak_site_id)
ORDER BY rank, device, peak_allocated_bytes DESC
