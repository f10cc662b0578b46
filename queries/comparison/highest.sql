-- The peak of each GPU, over all the processes on it, and of each process on the CPU. Highest first.
SELECT array_to_string(names, '/') AS device, names, true AS is_gpu, ranks, NULL AS process_id, allocated_bytes AS bytes,
    coalesce(unmapped_bytes, 0) AS unmapped_bytes
FROM gpu_peaks
JOIN (SELECT gpu_id, names, ranks FROM gpus) USING (gpu_id)
WHERE allocated_bytes > 0
UNION ALL
SELECT device, [device], false, if(rank IS NULL, [], [rank]), process_id, peak_allocated_bytes, 0
FROM peaks
WHERE gpu_id IS NULL
ORDER BY bytes DESC
