-- How much each category changed from each point of the timeline to the next. A block counts from the first point at or
-- after its allocation until the first point at or after its free.
WITH blocks AS (
    SELECT rows.process_id, device, site_id, category, bytes, allocation_id, allocated_ns, seq, ts_ns
    FROM rows
    LEFT JOIN _summary_extents USING (file_id)
    WHERE _is_free(kind) AND allocation_id > first_seq
    UNION ALL
    SELECT * FROM long_lived
),
placed AS (
    SELECT
        b.*,
        ordinal,
        if(allocated_ns > 0, allocated_ns, allocation_id) AS allocated_at,
        if(ts_ns > 0, ts_ns, seq) AS freed_at,
        if(allocated_at < from_ns, -1, (allocated_at - from_ns) // width_ns) AS allocated_bucket,
        if(freed_at < from_ns, -1, (least(freed_at, to_ns + width_ns) - from_ns) // width_ns) AS freed_bucket
    FROM blocks b
    LEFT JOIN axes ON b.process_id = axes.process_id AND device = ordinal
),
spans AS (
    SELECT
        p.process_id, p.ordinal, site_id, category, bytes,
        allocated_bucket + coalesce(at_allocation.seq < allocation_id, false)::INTEGER AS first_bucket,
        freed_bucket + coalesce(at_free.seq < p.seq, false)::INTEGER AS past_bucket
    FROM placed p
    LEFT JOIN levels at_allocation
        ON at_allocation.process_id = p.process_id AND at_allocation.ordinal = p.ordinal AND at_allocation.bucket = allocated_bucket
    LEFT JOIN levels at_free
        ON at_free.process_id = p.process_id AND at_free.ordinal = p.ordinal AND at_free.bucket = freed_bucket
    WHERE first_bucket < past_bucket
)
SELECT process_id, ordinal, label, implied, bucket, sum(change)::BIGINT AS change
FROM (
    SELECT
        process_id, ordinal, category AS label, implied,
        unnest([first_bucket, past_bucket]) AS bucket, unnest([bytes, -bytes]) AS change
    FROM spans
    LEFT JOIN site_categories USING (process_id, site_id)
)
GROUP BY ALL
