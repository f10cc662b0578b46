-- By how much each category differs at each point from the point before. A block counts from the first point
-- at or after its allocation until the first at or after its free.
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
        if(allocated_ns > 0, allocated_ns, allocation_id) AS born,
        if(ts_ns > 0, ts_ns, seq) AS died,
        if(born < from_ns, -1, (born - from_ns) // width_ns) AS born_bucket,
        if(died < from_ns, -1, (least(died, to_ns + width_ns) - from_ns) // width_ns) AS died_bucket
    FROM blocks b
    LEFT JOIN axes ON b.process_id = axes.process_id AND device = ordinal
),
spans AS (
    SELECT
        p.process_id, p.ordinal, site_id, category, bytes,
        born_bucket + coalesce(at_birth.seq < allocation_id, false)::INTEGER AS first_bucket,
        died_bucket + coalesce(at_death.seq < p.seq, false)::INTEGER AS past_bucket
    FROM placed p
    LEFT JOIN levels at_birth
        ON at_birth.process_id = p.process_id AND at_birth.ordinal = p.ordinal AND at_birth.bucket = born_bucket
    LEFT JOIN levels at_death
        ON at_death.process_id = p.process_id AND at_death.ordinal = p.ordinal AND at_death.bucket = died_bucket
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
