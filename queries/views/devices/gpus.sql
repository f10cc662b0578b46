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
    gpu_id,  -- identifies the GPU within this trace, even if its UUID is unknown
    host,  -- the GPU's host
    gpu_uuid,
    gpu_index,  -- the GPU's index in nvidia-smi
    name,  -- the model of GPU
    total_bytes,  -- the GPU memory that processes can use, without the part that the driver reserves
    names,  -- the processes' names for it, such as cuda:0
    ranks,  -- the ranks that hold memory on it
    owner_ranks,  -- the ranks whose own GPU it is; see `devices`
    driver_bytes  -- the memory that the driver reserves, which nvidia-smi's total includes
FROM _gpus
LEFT JOIN users USING (gpu_id)
ORDER BY gpu_id
