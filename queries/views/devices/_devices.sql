-- Every device that each process can see. Where the UUID is unknown, no two processes are taken to share a GPU.
CREATE TABLE _devices AS
WITH visible AS (
    SELECT DISTINCT ON (process_id, ordinal)
        process_id,
        try_cast(entry ->> 'device' AS INTEGER) AS ordinal,
        entry ->> 'uuid' AS gpu_uuid,
        entry ->> 'name' AS name,
        try_cast(entry ->> 'total_bytes' AS BIGINT) AS total_bytes
    FROM _listed_facts('gpus')
),
known AS (
    SELECT process_id, ordinal FROM visible
    UNION SELECT process_id, unnest([-1, -2]) FROM _processes
    UNION SELECT process_id, ordinal FROM _summary_intervals
    UNION SELECT process_id, device FROM _raw_driver_calls
    UNION SELECT process_id, device FROM _raw_ooms
),
described AS (
    SELECT *, min(ordinal) OVER gpu AS first_ordinal, min(process_id) OVER gpu AS first_process_id
    FROM known
    LEFT JOIN visible USING (process_id, ordinal)
    LEFT JOIN (SELECT process_id, host, rank FROM _processes) USING (process_id)
    WHERE ordinal IS NOT NULL
    WINDOW gpu AS (PARTITION BY host, coalesce(gpu_uuid, process_id || '/' || ordinal))
)
SELECT
    process_id, host, rank, ordinal, gpu_uuid, name, total_bytes,
    _device_name(ordinal) AS device,
    if(ordinal < 0, NULL, dense_rank() OVER (
        ORDER BY ordinal < 0, host, first_process_id, first_ordinal, gpu_uuid
    ) - 1)::INTEGER AS gpu_id
FROM described
