SELECT process_id, host, rank, device, peak_allocated_bytes, peak_reserved_bytes
FROM peaks
WHERE gpu_id IS NOT NULL AND list_contains($replayed, process_id)
ORDER BY process_id, device
