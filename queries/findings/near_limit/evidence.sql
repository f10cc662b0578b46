-- The processes whose tensors came close to what they can have of a GPU, and that never ran out.
WITH limits AS (
    SELECT process_id, device AS ordinal, arg_max_null(limit_bytes, ts_ns) AS limit_bytes
    FROM _raw_allocator_limits
    GROUP BY ALL
),
rooms AS (
    SELECT
        process_id, rank, device, peak_bytes - coalesce(unmapped_bytes, 0) AS peak_bytes, peak_site_id AS site_id,
        least(limit_bytes, total_bytes - coalesce(context_bytes, 0) - coalesce(library_bytes, 0))::BIGINT AS room_bytes
    FROM _peaks
    JOIN (SELECT gpu_id, total_bytes, context_bytes, library_bytes, unmapped_bytes FROM gpu_peaks) USING (gpu_id)
    LEFT JOIN limits USING (process_id, ordinal)
    ANTI JOIN ooms USING (process_id, device)
    WHERE _peaks.peak_bytes - coalesce(unmapped_bytes, 0) <= coalesce(total_bytes, _never())  -- or some was never on the GPU
)
SELECT process_id, rank, device, peak_bytes, room_bytes, op, file, line
FROM rooms
LEFT JOIN _sites USING (process_id, site_id)
WHERE peak_bytes >= _near_limits().share * room_bytes
ORDER BY peak_bytes / room_bytes DESC, process_id, device
