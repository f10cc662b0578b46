-- The processes whose tensors came close to what they can use of a GPU, and that never ran out.
SELECT
    process_id, p.rank, device, peak_bytes - coalesce(unmapped_bytes, 0) AS mapped_peak_bytes,
    least(limit_bytes, total_bytes - coalesce(context_bytes, 0) - coalesce(library_bytes, 0))::BIGINT AS usable_bytes,
    op, file, line
FROM (SELECT *, peak_site_id AS site_id FROM _peaks) p
JOIN (SELECT gpu_id, total_bytes, context_bytes, library_bytes, unmapped_bytes FROM gpu_peaks) USING (gpu_id)
LEFT JOIN _allocator_limits USING (process_id, ordinal)
LEFT JOIN _sites USING (process_id, site_id)
ANTI JOIN ooms USING (process_id, device)
-- With a peak above the GPU's size, some of it was never on the GPU.
WHERE mapped_peak_bytes BETWEEN _near_limits().share * usable_bytes AND coalesce(total_bytes, _never())
ORDER BY mapped_peak_bytes / usable_bytes DESC, process_id, device
