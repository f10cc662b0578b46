-- The processes that hold GPU memory outside PyTorch's allocator, and whether that made one run out of memory.
SELECT t.*, coalesce(caused_oom OR grows, false) AS is_fault
FROM _outside_totals t
LEFT JOIN (SELECT DISTINCT process_id, device, true AS caused_oom FROM _oom_causes WHERE verdict = 'outside') USING (process_id, device)
ORDER BY is_fault DESC, outside_bytes DESC, process_id, device
