-- Each point, divided into categories of tensors and memory outside tensors. Where events are missing, what cannot be
-- accounted for is unknown. The known blocks can also exceed the level there, and are then scaled down to it.
WITH totals AS (
    SELECT process_id, ordinal, _category(label, implied) AS part, bucket,
        sum(sum(change)) OVER (PARTITION BY process_id, ordinal, part ORDER BY bucket) AS bytes
    FROM changes
    GROUP BY process_id, ordinal, part, bucket
),
known AS (
    SELECT p.process_id, p.ordinal, p.bucket, c.part, t.bytes
    FROM levels p
    JOIN (SELECT DISTINCT process_id, ordinal, part FROM totals WHERE part <> 'unknown') c USING (process_id, ordinal)
    ASOF JOIN totals t ON t.process_id = p.process_id AND t.ordinal = p.ordinal AND t.part = c.part AND p.bucket >= t.bucket
),
tensors AS (
    FROM known
    UNION ALL
    SELECT process_id, ordinal, bucket, if($detailed, 'unknown', 'tensors'), allocated_bytes - coalesce(sum(bytes), 0)
    FROM levels
    LEFT JOIN known USING (process_id, ordinal, bucket)
    GROUP BY process_id, ordinal, bucket, allocated_bytes
),
parts AS (
    SELECT
        place, process_id, bucket, part,
        bytes * least(1, allocated_bytes / sum(bytes) OVER (PARTITION BY process_id, ordinal, bucket)) AS bytes
    FROM tensors
    JOIN levels USING (process_id, ordinal, bucket)
    WHERE bytes > 0
    UNION ALL
    SELECT
        place, p.process_id, bucket,
        unnest(['cache', if(stray, 'stray', 'context'), 'libraries']),
        unnest([reserved_bytes - allocated_bytes, context_bytes, library_bytes])
    FROM levels p
    LEFT JOIN _page_members USING (place, process_id)
    ASOF LEFT JOIN _driver_totals d ON d.process_id = p.process_id AND d.ordinal = p.ordinal AND p.ts_ns >= d.ts_ns
)
SELECT * REPLACE (round(bytes)::BIGINT AS bytes) FROM parts
