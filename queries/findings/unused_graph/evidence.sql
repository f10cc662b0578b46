-- Forward passes that no backward followed. A graph that is kept from every training step is a leak instead.
WITH unused_sites AS (
    SELECT process_id, device, with_training, list(site_id ORDER BY site_id) AS site_ids FROM _unused_graphs GROUP BY ALL
)
SELECT process_id, rank, t.* EXCLUDE (process_id), peak_allocated_bytes AS peak_bytes, site_ids
FROM _unused_graph_totals t
JOIN unused_sites USING (process_id, device, with_training)
JOIN peaks USING (process_id, device)
WHERE is_fault OR (NOT leaks AND held_bytes >= greatest(_graph_limits().least_bytes,
    peak_allocated_bytes / if(with_training, _graph_limits().step_parts, _graph_limits().burst_parts)))
ORDER BY held_bytes DESC, process_id, device
