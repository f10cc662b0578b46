-- What the fullest GPU of each DataParallel process held at its peak, one row per part. `cause` says whether the
-- outputs or the training state explain its excess.
WITH replicas AS (
    SELECT process_id, device
    FROM site_stats
    JOIN _sites USING (process_id, site_id)
    WHERE gpu_id IS NOT NULL AND contains(origins::VARCHAR, 'data_parallel')
),
fullest AS (
    SELECT
        process_id, rank,
        arg_max(device, peak_allocated_bytes) AS device,
        max(peak_allocated_bytes) AS peak_bytes,
        -- With output_device apart from the parameters' GPU two can be full, so compare with a typical one.
        list_sort(list(peak_allocated_bytes))[count(*) // 2] AS usual_peak_bytes,
        count(*) AS gpus
    FROM peaks
    SEMI JOIN replicas USING (process_id, device)
    GROUP BY ALL
    HAVING gpus > 1
),
held AS (
    SELECT
        process_id, h.file, h.line, bytes,
        CASE
            WHEN h.category = 'gradient' THEN 'gradients'
            WHEN h.category = 'optimizer_state' OR h.phase = 'optimizer' THEN 'optimizer state'
            WHEN h.category IN ('parameter', 'buffer') THEN 'parameters'
            WHEN list_contains(origins, 'data_parallel.gather') THEN 'gathered outputs'
            WHEN list_contains(origins, 'data_parallel.replicate') AND h.phase = 'backward' THEN 'gradients'
            WHEN h.category = 'workspace' THEN 'other'
            WHEN contains(origins::VARCHAR, 'data_parallel') THEN 'replica'
            WHEN builds_graph OR h.phase IN ('forward', 'backward') THEN 'loss'
            ELSE 'other'
        END AS part
    FROM site_holders h
    SEMI JOIN fullest USING (process_id, device)
    LEFT JOIN _sites USING (process_id, site_id)
    WHERE moment = 'peak'
),
parts AS (
    SELECT process_id, part, sum(bytes) AS bytes, arg_max_null(file, bytes) AS file, arg_max_null(line, bytes) AS line
    FROM (SELECT process_id, part, file, line, sum(bytes) AS bytes FROM held GROUP BY ALL)
    GROUP BY ALL
),
-- The outputs can be freed once the loss has been computed, and the gradients come only after it.
gone AS (
    SELECT
        process_id,
        if(t.category = 'gradient', 'gradients', 'gathered outputs') AS part,
        sum(if(t.category = 'gradient', t.bytes // (t.last_step - t.first_step + 1), largest_bytes)) AS bytes,
        arg_max_null(t.file, largest_bytes) AS file,
        arg_max_null(t.line, largest_bytes) AS line
    FROM site_stats t
    SEMI JOIN fullest USING (process_id, device)
    JOIN _sites USING (process_id, site_id)
    WHERE t.category = 'gradient' OR (list_contains(origins, 'data_parallel.gather') AND t.phase <> 'backward')
    GROUP BY ALL
    HAVING (process_id, part) NOT IN (SELECT process_id, part FROM parts)
)
SELECT
    *,
    peak_bytes - usual_peak_bytes AS excess_bytes,
    CASE WHEN part IN ('gathered outputs', 'loss') THEN 'outputs' WHEN part IN ('gradients', 'optimizer state') THEN 'state' END
        AS part_of,
    CASE
        WHEN sum(bytes) FILTER (at_peak AND part_of = 'outputs') OVER own >= _replica_limits().share * excess_bytes THEN 'outputs'
        WHEN sum(bytes) FILTER (at_peak AND part_of = 'state') OVER own >= _replica_limits().share * excess_bytes THEN 'state'
    END AS cause
FROM fullest
JOIN (SELECT *, true AS at_peak FROM parts UNION ALL BY NAME SELECT *, false AS at_peak FROM gone) USING (process_id)
WHERE excess_bytes >= _replica_limits().least_bytes AND peak_bytes >= _replica_limits().least_ratio * usual_peak_bytes
WINDOW own AS (PARTITION BY process_id)
QUALIFY cause IS NOT NULL
ORDER BY excess_bytes DESC, process_id, at_peak DESC, part = 'other', bytes DESC
