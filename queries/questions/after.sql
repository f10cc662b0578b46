-- The time just after a call or the job's setup, in each process and device.
WITH setup_ends AS (
    SELECT process_id, device, min(start_ns) - 1 AS ts_ns FROM phases WHERE phase = 'forward' AND $after = 'setup' GROUP BY ALL
),
-- A call has returned by the time that a line which has not allocated before does so, or else by the end.
call_ends AS (
    SELECT process_id, max(last_ns) AS last_ns
    FROM site_stats
    SEMI JOIN _sites_by_function([$after::VARCHAR]) USING (process_id, site_id)
    WHERE $after != 'setup'
    GROUP BY ALL
),
returns AS (
    SELECT process_id, coalesce(min(first_ns) FILTER (first_ns > last_ns) - 1, any_value(ended_ns)) AS ts_ns
    FROM call_ends
    JOIN (SELECT process_id, first_ns FROM site_stats) USING (process_id)
    JOIN _process_ends USING (process_id)
    GROUP BY process_id
)
FROM setup_ends
UNION ALL
SELECT process_id, device, ts_ns FROM returns JOIN peaks USING (process_id)
