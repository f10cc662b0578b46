-- The most that all the processes on each GPU had allocated at one time.
--
-- gpu_index             its number in nvidia-smi
-- device                what its processes call it
-- ranks                 the ranks on it
-- peak_allocated_bytes  the highest sum of their live tensors
-- reserved_bytes        what their allocators held at that time
-- used_bytes            what NVML reported in the nearest sample
-- total_bytes           the GPU's capacity
-- peak_ns               that time
SELECT
    host, gpu_uuid, gpu_id, gpu_index, array_to_string(names, '/') AS device, ranks,
    allocated_bytes AS peak_allocated_bytes, reserved_bytes, used_bytes, total_bytes, ts_ns AS peak_ns
FROM gpu_peaks
JOIN (SELECT gpu_id, names, ranks FROM gpus) USING (gpu_id)
WHERE true
    AND _among(_device_key(gpu_id, device), $device_keys)
    AND _within(allocated_bytes, $min_bytes, $max_bytes)
ORDER BY CASE WHEN $limit IS NOT NULL THEN allocated_bytes END DESC, gpu_id
LIMIT $limit
