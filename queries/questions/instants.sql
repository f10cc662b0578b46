-- A point in time for each process and device. $point is the `peak` of all the spans, their `end`, or the `end of the
-- highest` of them. On a GPU that processes share, the process that has that span sets the time for all.
WITH leaders AS (
    SELECT
        process_id, device, gpu_id, if($point = 'peak', peak_ns, end_ns) AS ts_ns, if($point = 'peak', peak_seq, NULL) AS seq
    FROM _spans()
    WHERE _in_scope()
    QUALIFY 1 = row_number() OVER (
        PARTITION BY _device_key(gpu_id, device), CASE WHEN gpu_id IS NULL THEN process_id END
        ORDER BY if($point = 'end', end_ns, peak_allocated_bytes) DESC, peak_ns
    )
)
SELECT process_id, device, ts_ns, seq FROM leaders
UNION ALL
SELECT others.process_id, others.device, leaders.ts_ns, NULL
FROM leaders
JOIN peaks AS others ON others.gpu_id = leaders.gpu_id AND others.process_id != leaders.process_id
