-- One row per process and GPU that it uses but does not own. What PyTorch added by itself (`cause` peer_copy or
-- rpc_thread) is attributed to the process's first mistake, if it made one.
WITH on_wrong_gpu AS (
    SELECT
        process_id, host, rank, device, gpu_id, context_bytes, library_bytes, tensor_bytes, reserved_bytes,
        list_sum([context_bytes, library_bytes, reserved_bytes]) AS wasted_bytes,
        c.created_ns, c.current_device, c.cause, c.call, c.file, c.line,
        t.cause AS tensor_cause, t.call AS tensor_call, t.file AS tensor_file, t.line AS tensor_line,
        c.cause IN ('peer_copy', 'rpc_thread') AS incidental
    FROM _overheads
    JOIN (SELECT * FROM _wrong_gpu_causes WHERE NOT tensors) c USING (process_id, device)
    LEFT JOIN (SELECT * FROM _wrong_gpu_causes WHERE tensors) t USING (process_id, device)
)
SELECT
    s.*,
    first(cause) OVER (PARTITION BY process_id ORDER BY incidental, created_ns, s.device) AS first_cause,
    gpu_index,
    owner_ranks,
    o.device AS own_device,
    local_rank
FROM on_wrong_gpu s
LEFT JOIN (SELECT gpu_id, gpu_index, owner_ranks FROM gpus) USING (gpu_id)
LEFT JOIN (SELECT process_id, device FROM devices WHERE own) o USING (process_id)
LEFT JOIN (SELECT process_id, local_rank FROM processes) USING (process_id)
ORDER BY incidental, rank, s.device
