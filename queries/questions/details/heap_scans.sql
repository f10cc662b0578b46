-- Each selected process's device that held something, with the heap scan that describes it, if there is one.
SELECT process_id, d.rank, device, d.gpu_id, peak_allocated_bytes, c.* EXCLUDE (process_id, rank, device, gpu_id)
FROM (SELECT process_id, rank, device, gpu_id FROM _devices WHERE _in_scope()) d
LEFT JOIN (SELECT process_id, device, peak_allocated_bytes FROM peaks) USING (process_id, device)
LEFT JOIN _asked_heap_scans() c USING (process_id, device)
WHERE peak_allocated_bytes > 0 OR census_id IS NOT NULL
ORDER BY census_bytes DESC, process_id, device
