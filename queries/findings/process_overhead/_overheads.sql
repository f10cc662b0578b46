-- One row per process and GPU that it uses: the most that it held there, outside tensors and in them.
CREATE TABLE _overheads AS
WITH outside AS (
    SELECT process_id, _device_name(ordinal) AS device, max(library_bytes) AS library_bytes
    FROM _driver_totals
    GROUP BY ALL
),
sampled AS (
    SELECT process_id, device, max(bytes) AS context_bytes FROM gpu_breakdown WHERE part = 'context' GROUP BY ALL
)
SELECT
    d.*,
    coalesce(c.bytes, sampled.context_bytes) AS context_bytes,
    coalesce(library_bytes, if(c.bytes IS NULL, NULL, 0)) AS library_bytes,
    if(d.allocations = 0, 0, peak_allocated_bytes) AS tensor_bytes,
    if(d.allocations = 0, 0, coalesce(peak_reserved_bytes, peak_allocated_bytes)) AS reserved_bytes
FROM devices d
LEFT JOIN contexts c USING (process_id, device)
LEFT JOIN outside USING (process_id, device)
LEFT JOIN sampled USING (process_id, device)
LEFT JOIN peaks USING (process_id, device)
WHERE d.gpu_id IS NOT NULL AND used
