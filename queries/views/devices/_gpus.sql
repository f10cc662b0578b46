-- Where a cgroup gives each task its own GPUs, every task counts them from 0. Their device files then tell them apart.
CREATE TABLE _gpus AS
WITH sampled AS (
    SELECT
        host, gpu_uuid, max(gpu_index) AS seen_index, max(minor_number) AS minor_number,
        max(total_bytes) AS physical_bytes, max(driver_bytes) AS driver_bytes
    FROM _raw_gpu_samples
    LEFT JOIN _processes USING (process_id)
    GROUP BY ALL
),
numbered AS (
    SELECT *, if(count(DISTINCT minor_number) OVER hosts > count(DISTINCT seen_index) OVER hosts, minor_number, seen_index) AS gpu_index
    FROM sampled
    WINDOW hosts AS (PARTITION BY host)
)
SELECT
    gpu_id,
    any_value(d.host) AS host,
    any_value(d.gpu_uuid) AS gpu_uuid,
    max(gpu_index) AS gpu_index,
    max(name) AS name,
    least(max(physical_bytes - coalesce(driver_bytes, 0)), max(d.total_bytes)) AS total_bytes,
    max(physical_bytes) - least(max(physical_bytes - coalesce(driver_bytes, 0)), max(d.total_bytes)) AS driver_bytes,
    list_sort(list_distinct(list(device))) AS names
FROM _devices d
LEFT JOIN numbered s ON s.host IS NOT DISTINCT FROM d.host AND s.gpu_uuid = d.gpu_uuid
WHERE gpu_id IS NOT NULL
GROUP BY gpu_id
