-- Each bucket at its peak. Bucket -1 is the level at which the range begins.
WITH placed AS (
    SELECT *, coalesce(peak_seq, end_seq) AS seq, if(peak_ns > 0, peak_ns, seq) AS position
    FROM (
        SELECT * FROM _intervals WHERE file_id IS NULL OR NOT list_contains($scanned::BIGINT[], file_id)
        UNION ALL BY NAME
        SELECT * FROM fine_intervals
    )
    JOIN axes USING (process_id, ordinal)
)
SELECT
    process_id, ordinal,
    (position - from_ns) // width_ns AS bucket,
    _time(arg_min(peak_ns, (-peak_bytes, seq))) AS ts_ns,
    arg_min(seq, (-peak_bytes, seq)) AS seq,
    max(peak_bytes) AS allocated_bytes,
    _known(max(peak_reserved)) AS reserved_bytes,
    min(min_bytes) AS min_allocated_bytes,
    _time(max(end_ns)) AS end_ns,
    arg_max(end_bytes, end_seq) AS end_allocated_bytes
FROM placed
WHERE position BETWEEN from_ns AND to_ns
GROUP BY ALL
UNION ALL
SELECT
    process_id, ordinal, -1, from_ns, max(end_seq), arg_max(end_bytes, end_seq) AS level,
    _known(arg_max(end_reserved, end_seq)), level, from_ns, level
FROM placed
WHERE position < from_ns AND end_ns > 0 AND source IS DISTINCT FROM 'checkpoint'
GROUP BY process_id, ordinal, from_ns
ORDER BY process_id, ordinal, bucket
