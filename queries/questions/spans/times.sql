-- The highest point of each interval in the window, and the level at which the window opens.
SELECT
    process_id, host, rank, device, gpu_id, gpu_uuid, step, NULL::VARCHAR AS part,
    coalesce($until_ns, end_ns) AS end_ns,
    CASE WHEN earlier THEN end_allocated_bytes ELSE peak_allocated_bytes END AS peak_allocated_bytes,
    CASE WHEN earlier THEN end_reserved_bytes ELSE peak_reserved_bytes END AS peak_reserved_bytes,
    CASE WHEN earlier THEN $since_ns ELSE peak_ns END AS peak_ns,
    CASE WHEN NOT earlier THEN peak_seq END AS peak_seq,
    NULL::INTEGER AS peak_site_id
FROM (
    SELECT *, coalesce(peak_ns < $since_ns, false) AS earlier
    FROM timeline
    WHERE true
        AND peak_ns <= $until_ns
        AND $since_ns <= (SELECT max(end_ns) FROM timeline)
    QUALIFY NOT earlier OR row_number() OVER (PARTITION BY process_id, device, earlier ORDER BY end_ns DESC) = 1
)
