-- The highest point, or the end, of a window of steps or time. On a GPU that processes share, the one that holds
-- the most sets the instant for all.
WITH leaders AS (
    SELECT
        process_id, device, gpu_id,
        CASE WHEN $at_end THEN end_ns ELSE peak_ns END AS ts_ns,
        CASE WHEN NOT $at_end THEN peak_seq END AS seq
    FROM _spans($spans, $steps, $min_step, $max_step, $since_ns, $until_ns)
    WHERE true
        AND _among(process_id, $process_ids)
        AND _among(_place(gpu_id, device), $places)
    QUALIFY 1 = row_number() OVER (
        PARTITION BY _place(gpu_id, device), CASE WHEN gpu_id IS NULL THEN process_id END
        ORDER BY CASE WHEN $at_end THEN end_ns ELSE peak_allocated_bytes END DESC, peak_ns
    )
)
SELECT process_id, device, ts_ns, seq FROM leaders
UNION ALL
SELECT others.process_id, others.device, leaders.ts_ns, NULL
FROM leaders
JOIN peaks AS others ON others.gpu_id = leaders.gpu_id AND others.process_id != leaders.process_id
