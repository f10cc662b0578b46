-- Each process's peak on each GPU, the highest first. `state_bytes` is the part of it that no batch or guess changes.
WITH categories AS (
    SELECT process_id, device, category, sum(bytes)::BIGINT AS bytes FROM holders WHERE moment = 'peak' GROUP BY ALL
)
SELECT
    process_id, rank, device, gpu_uuid, peak_allocated_bytes, peak_reserved_bytes, gpu_peak_bytes,
    list({'category': category, 'bytes': bytes} ORDER BY bytes DESC, category) FILTER (bytes > 0) AS categories,
    coalesce(sum(bytes) FILTER (category IN ('parameter', 'buffer', 'optimizer_state')), 0)::BIGINT AS state_bytes
FROM peaks
JOIN (SELECT gpu_id, allocated_bytes AS gpu_peak_bytes FROM gpu_peaks) USING (gpu_id)
LEFT JOIN categories USING (process_id, device)
WHERE starts_with(device, 'cuda') AND peak_allocated_bytes > 0
GROUP BY ALL
ORDER BY peak_allocated_bytes DESC, rank, device
