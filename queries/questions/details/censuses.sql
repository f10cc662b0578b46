-- Each selected process's device that held something, with the census that describes it, if there is one.
SELECT process_id, d.rank, device, peak_allocated_bytes, c.* EXCLUDE (process_id, rank, device)
FROM _devices d
LEFT JOIN (SELECT process_id, device, peak_allocated_bytes FROM peaks) USING (process_id, device)
LEFT JOIN (FROM _census_choices WHERE choice = $choice) c USING (process_id, device)
WHERE (peak_allocated_bytes > 0 OR census_id IS NOT NULL)
    AND _among(process_id, $process_ids)
    AND _among(_place(d.gpu_id, device), $places)
ORDER BY census_bytes DESC, process_id, device
