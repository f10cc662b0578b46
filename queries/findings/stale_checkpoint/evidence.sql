-- Checkpoint files that stay loaded. One that waits in host RAM while a GPU trains is where it is meant to be.
SELECT
    c.*,
    device = 'cpu' AND process_id IN (SELECT process_id FROM devices WHERE trains AND gpu_id IS NOT NULL) AS is_offloaded
FROM _stale_checkpoints c
WHERE NOT is_offloaded OR stale_bytes >= _stale_limits().least_offloaded_bytes
ORDER BY stale_bytes DESC, process_id, device
