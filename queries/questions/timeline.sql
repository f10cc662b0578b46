-- Memory over time in equal intervals, for each process and device. An interval without events has no row:
-- the level stays at the previous row's end_bytes.
--
-- position         the interval's number, from 0; when grouped by step, the step
-- ts_ns            the time of the interval's highest point
-- step             the step of that point
-- allocated_bytes  the most allocated in the interval
-- reserved_bytes   the most reserved; NULL on the CPU
-- end_bytes        what was allocated at its end
WITH points AS (
    FROM (
        SELECT *, step AS x FROM steps WHERE $by_step
        UNION ALL BY NAME
        SELECT *, coalesce(peak_ns, peak_seq) AS x FROM _time_spans() WHERE NOT $by_step
    )
    WHERE x IS NOT NULL AND _in_scope() AND _in_window()
),
placed AS (
    SELECT
        *,
        CASE
            WHEN $by_step THEN x
            ELSE floor((x - min(x) OVER ()) / (max(x) OVER () - min(x) OVER () + 1) * $intervals)
        END::BIGINT AS position
    FROM points
)
SELECT
    host, rank, process_id, device, gpu_uuid, position,
    arg_max(peak_ns, (peak_allocated_bytes, -x)) AS ts_ns, arg_max(step, (peak_allocated_bytes, -x)) AS step,
    max(peak_allocated_bytes) AS allocated_bytes, max(peak_reserved_bytes) AS reserved_bytes,
    arg_max(end_allocated_bytes, (x, peak_seq)) AS end_bytes
FROM placed
GROUP BY ALL
ORDER BY rank, process_id, device, position
