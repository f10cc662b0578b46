-- Checkpoints that stay loaded. One that waits in host RAM while a GPU trains is where it is meant to be.
SELECT
    c.*,
    peak_allocated_bytes AS peak_bytes,
    device = 'cpu' AND process_id IN (SELECT process_id FROM devices WHERE trains AND gpu_id IS NOT NULL) AS is_aside
FROM _stale_checkpoints c
JOIN peaks USING (process_id, device)
WHERE NOT is_aside OR stale_bytes >= _stale_limits().least_aside_bytes
ORDER BY stale_bytes DESC, process_id, device
