-- Each point by category. In a gap, what cannot be accounted for is unknown.
WITH totals AS (
    SELECT process_id, ordinal, _category(label, implied) AS category, bucket,
        sum(sum(change)) OVER (PARTITION BY process_id, ordinal, category ORDER BY bucket) AS bytes
    FROM changes
    GROUP BY process_id, ordinal, category, bucket
),
named AS (
    SELECT p.*, c.category, coalesce(l.bytes, 0) AS bytes
    FROM levels p
    JOIN (SELECT DISTINCT process_id, ordinal, category FROM totals WHERE category <> 'unknown') c
        USING (process_id, ordinal)
    ASOF LEFT JOIN totals l
        ON l.process_id = p.process_id AND l.ordinal = p.ordinal AND l.category = c.category AND p.bucket >= l.bucket
),
rest AS (
    SELECT process_id, device, bucket, ts_ns, allocated_bytes - coalesce(named_bytes, 0) AS bytes
    FROM levels
    LEFT JOIN (SELECT process_id, device, bucket, sum(bytes) AS named_bytes FROM named GROUP BY ALL)
        USING (process_id, device, bucket)
)
SELECT process_id, device, bucket, ts_ns, category, bytes FROM named
UNION ALL
SELECT process_id, device, bucket, ts_ns, 'unknown', bytes FROM rest
QUALIFY max(bytes) OVER (PARTITION BY process_id, device) > 0
ORDER BY process_id, device, bucket, category
