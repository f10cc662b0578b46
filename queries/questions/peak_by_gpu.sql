-- The most that all the processes on each GPU had allocated at one instant.
--
-- host                  the machine
-- gpu_uuid              the physical GPU
-- gpu_id                the GPU's number within this trace
-- gpu_index             its number in nvidia-smi
-- device                what its processes call it
-- ranks                 the ranks on it
-- peak_allocated_bytes  the highest sum of their live tensors
-- reserved_bytes        what their allocators held at that instant
-- used_bytes            what NVML reported in the nearest sample
-- total_bytes           the GPU's capacity
-- peak_ns               the instant
SELECT
    host, gpu_uuid, gpu_id, gpu_index, array_to_string(names, '/') AS device, ranks,
    allocated_bytes AS peak_allocated_bytes, reserved_bytes, used_bytes, total_bytes, ts_ns AS peak_ns
FROM gpu_peaks
JOIN (SELECT gpu_id, names, ranks FROM gpus) USING (gpu_id)
WHERE true
    AND _among(_place(gpu_id, device), $places)
    AND _within(allocated_bytes, $min_bytes, $max_bytes)
ORDER BY CASE WHEN $limit IS NOT NULL THEN allocated_bytes END DESC, gpu_id
LIMIT $limit
