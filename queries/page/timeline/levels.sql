-- Each process's level at its place's chosen times. One that had exited holds nothing on a GPU that others still use.
WITH wanted AS (
    SELECT i.*, process_id, ordinal
    FROM instants i
    JOIN _page_members USING (place)
    LEFT JOIN _process_ends USING (process_id)
    WHERE process_id = leader OR position <= ended_ns OR ended_ns IS NULL
),
found AS (
    SELECT process_id, ordinal, bucket, max(seq) AS seq, arg_max(allocated_bytes, seq) AS allocated_bytes
    FROM settled
    GROUP BY ALL
)
SELECT
    w.process_id, w.ordinal, w.bucket, w.position AS ts_ns, w.place,
    if(u.bucket IS NULL, own.seq, coalesce(found.seq, 0)) AS seq,
    coalesce(if(u.bucket IS NULL, own.allocated_bytes, found.allocated_bytes), before.end_allocated_bytes, 0)
        AS allocated_bytes,
    coalesce(own.reserved_bytes, levels.reserved, before.reserved_bytes) AS reserved_bytes
FROM wanted w
LEFT JOIN bucket_peaks own USING (process_id, ordinal, bucket)
LEFT JOIN unsettled u USING (process_id, ordinal, bucket)
LEFT JOIN found USING (process_id, ordinal, bucket)
ASOF LEFT JOIN bucket_peaks before
    ON before.process_id = w.process_id AND before.ordinal = w.ordinal AND w.bucket > before.bucket
ASOF LEFT JOIN (SELECT * FROM _allocator_totals WHERE ts_ns > 0) levels
    ON levels.process_id = w.process_id AND levels.ordinal = w.ordinal AND w.position >= levels.ts_ns
ORDER BY 1, 2, 3
