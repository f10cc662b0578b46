-- One row per process and device on which garbage piles up between collections.
CREATE TABLE _gc_totals AS
SELECT
    process_id, rank, device,
    arg_max(file, (bytes, site_id)) AS file,
    arg_max(line, (bytes, site_id)) AS line,
    arg_max(op, (bytes, site_id)) AS op,
    sum(bytes)::BIGINT AS waiting_bytes,
    sum(blocks)::BIGINT AS waiting_blocks,
    max(steps) AS waiting_steps,
    sum(gc_bytes)::BIGINT AS collected_bytes,
    peak_allocated_bytes AS peak_bytes,
    list(site_id ORDER BY site_id) AS site_ids
FROM _gc_waiting w
JOIN (SELECT process_id, device, peak_allocated_bytes FROM peaks) USING (process_id, device)
JOIN (SELECT process_id, coalesce(steps, 0) AS run_steps FROM _leak_evidence) USING (process_id)
WHERE if(run_steps > 0, steps, blocks) >= _gc_limits().least_wait
GROUP BY process_id, rank, device, peak_allocated_bytes
HAVING waiting_bytes >= greatest(_gc_limits().least_bytes, peak_allocated_bytes / _gc_limits().peak_parts)
