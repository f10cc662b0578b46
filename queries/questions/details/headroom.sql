-- The selected GPU that came closest to full. A sample can miss a peak, so the allocator's own peak counts too.
WITH outside AS (
    SELECT
        gpu_id, host, gpu_uuid, gpu_index, total_bytes, allocated_bytes, reserved_bytes,
        used_bytes IS NOT NULL AS sampled,
        coalesce(context_bytes, 0) + coalesce(library_bytes, 0) + coalesce(foreign_bytes, 0)
            + greatest(coalesce(unattributed_bytes, 0), 0) - coalesce(unmapped_bytes, 0) AS outside_bytes
    FROM gpu_peaks
    WHERE total_bytes IS NOT NULL AND _among(_device_key(gpu_id, NULL), $device_keys)
),
allocators AS (
    SELECT
        gpu_id, max(peak_reserved_bytes) AS most_reserved_bytes, arg_max(device, peak_allocated_bytes) AS device,
        arg_max(rank, peak_allocated_bytes) AS rank, arg_max(peak_step, peak_allocated_bytes) AS step
    FROM peaks
    GROUP BY ALL
),
samples AS (
    SELECT gpu_id, max(used_bytes) AS most_used_bytes FROM gpu_samples GROUP BY ALL
)
SELECT
    *,
    greatest(most_used_bytes, greatest(most_reserved_bytes, reserved_bytes) + outside_bytes) AS fullest_bytes,
    greatest(total_bytes - fullest_bytes, 0) AS free_bytes,
    greatest(total_bytes - allocated_bytes - outside_bytes, 0) AS free_or_cached_bytes,
    coalesce(ooms, 0) AS failures
FROM outside
LEFT JOIN (SELECT gpu_id, count(*) AS ooms FROM ooms GROUP BY ALL) USING (gpu_id)
LEFT JOIN allocators USING (gpu_id)
LEFT JOIN samples USING (gpu_id)
ORDER BY failures > 0 DESC, free_bytes, gpu_id
LIMIT 1
