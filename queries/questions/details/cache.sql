-- What the allocators had reserved on the selected GPUs, in the last interval that began by the selected moment.
SELECT m.process_id, m.device, arg_max(end_reserved_bytes, start_ns) AS reserved_bytes
FROM moments m
JOIN timeline t ON t.process_id = m.process_id AND t.device = m.device AND start_ns <= ts_ns
WHERE m.gpu_id IS NOT NULL AND moment = $gpu_moment
GROUP BY ALL
