-- One row per process and device that it can see, cpu and pinned included.
--
-- A process's own GPU is the one on which its collectives run, else the one where it allocates most often, else the one
-- that it chose with set_device. If a rank has memory on any other GPU, `stray` is true there, unless it trains
-- parameters there, or runs modules there and no other rank owns that GPU. A process that is not one of several ranks
-- may use any number of GPUs, and `stray` is true only where it has a CUDA context and no allocations.
CREATE TABLE devices AS
WITH owned AS (
    SELECT
        *,
        gpu_id IS NOT NULL AND (collectives > 0 OR coalesce(allocations, 0) > 0 OR selected) AND row_number() OVER (
            PARTITION BY process_id
            ORDER BY gpu_id IS NULL, collectives DESC, allocations DESC, selected DESC, ordinal
        ) = 1 AS own
    FROM _device_use
),
compared AS (
    SELECT
        *,
        bool_or(own) OVER (PARTITION BY process_id) AS owns_one,
        bool_or(own) OVER (PARTITION BY gpu_id) AS is_owned,
        rank IS NOT NULL AND (SELECT count(rank) > 1 OR max(coalesce(world_size, 1)) > 1 FROM _processes) AS has_peers
    FROM owned
)
SELECT
    process_id,  -- the process; see `processes`
    host,  -- the host name
    rank,  -- the process's global rank
    device,  -- the process's own name for the device: cuda:1, cpu or pinned
    gpu_id,  -- identifies the physical GPU within this trace; see `gpus`
    gpu_uuid,  -- the GPU's UUID, if known
    allocations,  -- how many blocks the process allocated on the device
    has_context,  -- the process has a CUDA context on the device
    has_context OR coalesce(allocations, 0) > 0 AS used,  -- the process has a CUDA context or allocations on the device
    own,  -- this is the process's own GPU
    trains,  -- the process keeps gradients on the device
    CASE
        WHEN NOT has_context OR own OR trains THEN false
        WHEN NOT owns_one THEN if(allocations IS NULL, NULL, is_owned)
        WHEN has_peers THEN is_owned OR NOT runs_modules
        ELSE allocations = 0
    END AS stray  -- the process holds memory on this GPU for no apparent purpose
FROM compared
ORDER BY process_id, gpu_id IS NULL, abs(ordinal)
