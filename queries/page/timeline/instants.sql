-- One point in time for each place and bucket, so that peaks from different times are never added: the GPU's joint
-- peak if it falls there, or else the peak of the process whose memory changed most (`leader`). An empty bucket after
-- a busy one, a call to the driver or a process's exit gets the level that the last change left.
WITH placed AS (
    SELECT p.*, place, from_ns, to_ns, width_ns
    FROM bucket_peaks p
    JOIN _page_members USING (process_id, ordinal)
    JOIN ranges USING (place)
    WHERE kind <> 'host'
),
candidates AS (
    SELECT
        place, bucket, coalesce(ts_ns, seq) AS position, process_id AS leader, if(bucket >= 0, seq, NULL) AS seq,
        allocated_bytes - min_allocated_bytes AS swing
    FROM placed
    UNION ALL
    SELECT place, (ts_ns - from_ns) // width_ns, ts_ns, process_id, seq, _never()
    FROM _gpu_peak_times
    JOIN ranges ON place = 'gpu-' || gpu_id
    WHERE seq IS NOT NULL AND ts_ns BETWEEN from_ns AND to_ns
        AND gpu_id IN (SELECT gpu_id FROM _gpu_peak_times GROUP BY gpu_id HAVING count(*) > 1)
),
busy AS (
    SELECT DISTINCT ON (place, bucket) * EXCLUDE (swing) FROM candidates ORDER BY place, bucket, swing DESC, leader
),
changes AS (
    SELECT place, bucket, end_ns FROM placed WHERE bucket >= 0
    UNION ALL
    SELECT place, if(ts_ns < from_ns, -2, (ts_ns - from_ns) // width_ns), greatest(ts_ns, from_ns)
    FROM _driver_totals
    JOIN _page_members USING (process_id, ordinal)
    JOIN ranges USING (place)
    UNION ALL
    -- The last processes to exit keep their level, so that the margin shows it.
    SELECT place, if(ended_ns < from_ns, -2, (ended_ns - from_ns) // width_ns), greatest(ended_ns + 1, from_ns)
    FROM _process_ends
    JOIN _page_members USING (process_id)
    JOIN ranges r USING (place)
    WHERE kind <> 'host' AND ended_ns < (SELECT to_ns FROM _page_places p WHERE p.place = r.place)
),
resting AS (
    SELECT place, c.bucket + 1 AS bucket, coalesce(max(end_ns), from_ns + (c.bucket + 1) * width_ns) AS position
    FROM changes c
    JOIN ranges USING (place)
    WHERE from_ns + (c.bucket + 1) * width_ns <= to_ns
    GROUP BY place, c.bucket, from_ns, width_ns
)
SELECT * FROM busy
UNION ALL BY NAME
SELECT * FROM resting ANTI JOIN busy USING (place, bucket)
ORDER BY place, bucket
