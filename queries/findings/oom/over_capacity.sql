-- The processes that took more than their GPU has, which a simulated one with no limit allows.
SELECT
    process_id, p.rank, device, peak_bytes AS peak_allocated_bytes, peak_reserved AS peak_reserved_bytes,
    (total_bytes - coalesce(context_bytes, 0) - coalesce(library_bytes, 0))::BIGINT AS usable_bytes, op, file, line
FROM (SELECT *, peak_site_id AS site_id FROM _peaks) p
JOIN (SELECT gpu_id, total_bytes, context_bytes, library_bytes FROM gpu_peaks) USING (gpu_id)
LEFT JOIN _sites USING (process_id, site_id)
WHERE peak_reserved > usable_bytes
ORDER BY peak_bytes DESC, process_id, device
