-- One row per place, member and part, with its bytes by bucket. Past the $members largest, processes share a band.
WITH ranked AS (
    SELECT
        place, member, min(process_id) AS first_process, bool_or(stray) AS stray,
        row_number() OVER (PARTITION BY place ORDER BY max(bytes) DESC, min(process_id)) <= $members AS is_named
    FROM parts
    JOIN _page_members USING (place, process_id)
    WHERE bytes > 0
    GROUP BY place, member
),
merged AS (
    SELECT
        place, if(is_named, member, 'others') AS band, if(is_named, first_process, NULL) AS position,
        is_named AND ranked.stray AS is_stray, part, bucket, sum(bytes)::BIGINT AS bytes
    FROM parts
    JOIN _page_members USING (place, process_id)
    JOIN ranked USING (place, member)
    WHERE bytes > 0
    GROUP BY ALL
)
SELECT place, band, is_stray, part, list(bucket ORDER BY bucket) AS buckets, list(bytes ORDER BY bucket) AS bytes
FROM merged
GROUP BY place, band, is_stray, position, part
ORDER BY place, position NULLS LAST, part
