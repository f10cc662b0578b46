-- One row per process of a model that is split over processes, if what the processes pay outside tensors, beyond
-- what one would pay, exceeds all their tensors. Adding peaks overstates the tensors, which is the safe side.
-- Any small job's contexts outweigh its tensors, so there must be evidence of a split: at least two processes run
-- modules on GPUs, they pass work by RPC or by send and recv, and they are not replicas.
WITH stages AS (
    SELECT process_id
    FROM _device_use
    WHERE gpu_id IS NOT NULL AND runs_modules
    GROUP BY ALL
),
links AS (
    SELECT 'rpc' AS link, process_id, s.caller_file AS file, s.caller_line AS line, first_ns AS ts_ns
    FROM site_stats t
    JOIN _sites s USING (process_id, site_id)
    WHERE gpu_id IS NOT NULL AND caller_rank IS NOT NULL
    UNION ALL
    SELECT 'pipeline', process_id, file, line, ts_ns
    FROM (SELECT process_id, site_id, min(ts_ns) AS ts_ns FROM _raw_collectives WHERE op = 'send' GROUP BY ALL)
    LEFT JOIN _sites USING (process_id, site_id)
),
split AS (
    SELECT link, file, line
    FROM links
    SEMI JOIN stages USING (process_id)
    WHERE (SELECT count(*) FROM stages) > 1 AND NOT EXISTS (SELECT 1 FROM models WHERE wrapper IN ('ddp', 'fsdp'))
    ORDER BY link DESC, file IS NULL, ts_ns
    LIMIT 1
),
costs AS (
    SELECT
        process_id, o.rank, rpc_name,
        list(device ORDER BY NOT own, device) AS devices,
        count(*) AS contexts,
        sum(context_bytes) AS context_bytes,
        sum(library_bytes) AS library_bytes,
        sum(context_bytes + coalesce(library_bytes, 0)) AS overhead_bytes,
        if(count(tensor_bytes) = count(*), sum(tensor_bytes), NULL) AS tensor_bytes
    FROM _overheads o
    JOIN _processes USING (process_id)
    WHERE o.rank IS NOT NULL
    GROUP BY ALL
)
SELECT *, sum(overhead_bytes) OVER () - min(overhead_bytes) OVER () AS added_bytes
FROM costs, split
QUALIFY count(tensor_bytes) OVER () = count(*) OVER () AND sum(tensor_bytes) OVER () < added_bytes
ORDER BY rank
