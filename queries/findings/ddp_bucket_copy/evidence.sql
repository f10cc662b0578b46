-- Ranks whose DDP copies gradients into its buckets. The buckets hold one value for each trainable one.
WITH copying AS (
    SELECT process_id, rank, sum(trainable_bytes)::BIGINT AS trainable_bytes
    FROM models
    WHERE wrapper = 'ddp' AND (options::JSON ->> 'gradient_as_bucket_view') = 'false'
    GROUP BY ALL
),
buckets AS (
    SELECT process_id, arg_min((t.file, t.line), first_ns) AS place
    FROM site_stats t
    JOIN _sites USING (process_id, site_id)
    WHERE origin = 'ddp' AND t.category = 'communication'
    GROUP BY ALL
),
gradients AS (
    SELECT process_id, arg_max(device, bytes) AS device FROM site_stats WHERE category = 'gradient' GROUP BY ALL
),
at_peak AS (
    SELECT process_id, device, sum(if(category = 'gradient', bytes, 0))::BIGINT AS gradient_bytes_at_peak
    FROM holders
    WHERE moment = 'peak' AND process_id IN (SELECT process_id FROM copying)
    GROUP BY ALL
)
SELECT
    process_id, c.rank, device, place[1] AS file, place[2] AS line, trainable_bytes, gradient_bytes_at_peak,
    peak_allocated_bytes AS peak_bytes
FROM copying c
JOIN gradients USING (process_id)
LEFT JOIN buckets USING (process_id)
JOIN at_peak USING (process_id, device)
JOIN peaks USING (process_id, device)
WHERE trainable_bytes >= greatest(_bucket_limits().least_bytes, peak_allocated_bytes / _bucket_limits().peak_parts)
ORDER BY process_id
