-- Where a process's level at its place's chosen time is not simply its own peak, and must be read from its events.
-- Events at equal times are ordered by process, as they are for the joint peak.
SELECT
    p.process_id, p.ordinal, p.bucket,
    position - (p.process_id > leader)::INTEGER AS until_ns,
    if(p.process_id = leader, i.seq, _never()) AS until_seq
FROM bucket_peaks p
JOIN _page_members USING (process_id, ordinal)
JOIN instants i USING (place, bucket)
WHERE p.bucket >= 0 AND (p.process_id <> leader OR p.seq <> i.seq)
ORDER BY ALL
