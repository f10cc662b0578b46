-- Each point in parts. Inside a gap the known blocks can exceed the level, and are then scaled to it.
WITH tensors AS (
    SELECT
        place, process_id, bucket, category AS part,
        greatest(bytes, 0) * least(1, allocated_bytes / sum(greatest(bytes, 0)) OVER point) AS bytes
    FROM divided
    JOIN levels USING (process_id, device, bucket)
    WHERE bytes > 0
    WINDOW point AS (PARTITION BY process_id, device, bucket)
),
outside AS (
    SELECT
        place, p.process_id, bucket,
        unnest(['cache', if(stray, 'stray', 'context'), 'libraries']) AS part,
        unnest([reserved_bytes - allocated_bytes, context_bytes, library_bytes]) AS bytes
    FROM levels p
    LEFT JOIN _page_members USING (place, process_id)
    ASOF LEFT JOIN _driver_levels d ON d.process_id = p.process_id AND d.ordinal = p.ordinal AND p.ts_ns >= d.ts_ns
)
SELECT place, process_id, bucket, part, round(bytes)::BIGINT AS bytes
FROM (SELECT * FROM tensors UNION ALL SELECT * FROM outside)
WHERE bytes > 0
