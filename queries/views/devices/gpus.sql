-- One row per physical GPU that some process can see.
CREATE VIEW gpus AS
WITH users AS (
    SELECT
        gpu_id,
        list_sort(list_distinct(list(if(used, rank, NULL)))) AS ranks,
        list_sort(list_distinct(list(if(own, rank, NULL)))) AS owner_ranks
    FROM devices
    GROUP BY gpu_id
)
SELECT
    gpu_id,  -- identifies the GPU within this trace, also when its UUID is unknown
    host,  -- the GPU's host
    gpu_uuid,
    gpu_index,  -- as nvidia-smi counts
    name,  -- the model of GPU
    total_bytes,  -- what processes can have of it, which leaves out the driver's reserve
    names,  -- what the processes call it
    ranks,  -- the ranks that hold memory on it
    owner_ranks,  -- the ranks whose own GPU it is
    driver_bytes  -- the driver's reserve, which nvidia-smi's total includes
FROM _gpus
LEFT JOIN users USING (gpu_id)
ORDER BY gpu_id
