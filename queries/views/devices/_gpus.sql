CREATE TABLE _gpus AS
WITH sampled AS (
    SELECT host, gpu_uuid, max(gpu_index) AS gpu_index, max(total_bytes) AS total_bytes
    FROM _raw_gpu_samples
    LEFT JOIN _processes USING (process_id)
    GROUP BY ALL
)
SELECT
    gpu_id,
    any_value(d.host) AS host,
    any_value(d.gpu_uuid) AS gpu_uuid,
    max(gpu_index) AS gpu_index,
    max(name) AS name,
    coalesce(max(s.total_bytes), max(d.total_bytes)) AS total_bytes,
    list_sort(list_distinct(list(device))) AS names
FROM _devices d
LEFT JOIN sampled s ON s.host IS NOT DISTINCT FROM d.host AND s.gpu_uuid = d.gpu_uuid
WHERE gpu_id IS NOT NULL
GROUP BY gpu_id
