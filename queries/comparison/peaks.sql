-- Each process's peak on each device. Helpers, which have no rank, count together as their highest.
SELECT DISTINCT ON (rank, device) process_id, rank, device, peak_allocated_bytes AS bytes, exact
FROM peaks
ORDER BY rank, device, peak_allocated_bytes DESC
