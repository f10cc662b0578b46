-- The highest point of the whole run, of each selected step, or of each interval in a window of time.
-- A window also has the level at which it opens.
CREATE MACRO _spans(kind, wanted_steps, earliest, latest, since_ns, until_ns) AS TABLE
SELECT *, peak_step AS step FROM peaks WHERE kind = 'whole'
UNION ALL BY NAME
FROM steps WHERE kind = 'steps' AND _in_steps(step, wanted_steps, earliest, latest)
    AND _within(peak_ns, since_ns, until_ns)
UNION ALL BY NAME
SELECT * REPLACE (
    coalesce(until_ns, end_ns) AS end_ns,
    if(earlier, end_allocated_bytes, peak_allocated_bytes) AS peak_allocated_bytes,
    if(earlier, end_reserved_bytes, peak_reserved_bytes) AS peak_reserved_bytes,
    if(earlier, since_ns, peak_ns) AS peak_ns,
    if(earlier, NULL, peak_seq) AS peak_seq
)
FROM (
    SELECT *, coalesce(peak_ns < since_ns, false) AS earlier
    FROM timeline
    WHERE kind = 'times' AND _within(peak_ns, NULL, until_ns)
        AND _within((SELECT max(end_ns) FROM timeline), since_ns, NULL)
    QUALIFY NOT earlier OR row_number() OVER (PARTITION BY process_id, device, earlier ORDER BY end_ns DESC) = 1
)
