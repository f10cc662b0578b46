-- The range that the places of each kind share. With no clock, a position is an event's number.
--
-- A job often idles through its start-up, which would squeeze the training into a corner of the chart. busy_ns is
-- where the last long pause ends, if most of the activity comes after it.
CREATE VIEW _page_stretches AS
WITH activity AS (
    SELECT
        CASE ordinal WHEN -1 THEN 'cpu' WHEN -2 THEN 'pinned' ELSE 'gpu' END AS kind,
        coalesce(_time(start_ns), _time(end_ns)) AS start_ns,
        _time(end_ns) AS end_ns,
        end_seq
    FROM (
        SELECT ordinal, start_ns, end_ns, end_seq FROM _intervals SEMI JOIN _peaks USING (process_id, ordinal)
        UNION ALL
        SELECT device, ts_ns, ts_ns, seq FROM _raw_ooms
        UNION ALL
        SELECT device, end_ns, end_ns, NULL FROM _raw_driver_calls WHERE bytes > 0
    )
),
ranges AS (
    SELECT kind, coalesce(min(start_ns), 0) AS from_ns, coalesce(max(end_ns), max(end_seq)) AS to_ns
    FROM activity
    GROUP BY kind
),
slices AS (
    SELECT kind, (start_ns - from_ns) * 100 // (to_ns - from_ns + 1) AS slice, min(start_ns) AS first_ns,
        max(end_ns) AS last_ns, count(*) AS intervals
    FROM activity
    JOIN ranges USING (kind)
    WHERE start_ns IS NOT NULL
    GROUP BY kind, slice
),
pauses AS (
    SELECT
        kind, first_ns,
        first_ns - max(last_ns) OVER earlier AS pause_ns,
        sum(intervals) OVER earlier / sum(intervals) OVER (PARTITION BY kind) AS share_before
    FROM slices
    WINDOW earlier AS (PARTITION BY kind ORDER BY slice ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
SELECT
    kind, from_ns, to_ns,
    max(first_ns - (to_ns - first_ns) // 30 - 1) FILTER (
        pause_ns > (to_ns - first_ns) // 2 AND share_before < 0.4 AND first_ns - from_ns > to_ns - first_ns
    ) AS busy_ns
FROM ranges
LEFT JOIN pauses USING (kind)
GROUP BY kind, from_ns, to_ns
