-- The instants at which holders are listed. Database.at puts others in their place.
-- Computed again for chosen instants.
CREATE TABLE _instants AS
WITH failures AS (
    SELECT process_id, ordinal, coalesce(ts_ns, -1) AS ts_ns, seq, oom_id
    FROM ooms
    JOIN _devices USING (process_id, device)
    WINDOW own AS (PARTITION BY process_id)
    QUALIFY row_number() OVER (own ORDER BY oom_id) <= 8 OR row_number() OVER (own ORDER BY oom_id DESC) <= 8
),
instants AS (
    SELECT 'peak' AS moment, process_id, ordinal, peak_ns AS ts_ns, peak_seq AS seq, 0 AS lag_ns, NULL AS oom_id
    FROM _peaks
    UNION ALL
    SELECT 'gpu_peak', process_id, ordinal, ts_ns, seq, lag_ns, NULL FROM _gpu_peak_instants
    UNION ALL
    SELECT 'oom', process_id, ordinal, ts_ns, seq, 0, oom_id FROM failures
    UNION ALL
    SELECT 'end', process_id, ordinal, last_ns, last_seq, 0, NULL
    FROM _peaks
    JOIN _files USING (process_id)
    WHERE is_last
)
SELECT (row_number() OVER (ORDER BY moment, process_id, ordinal, oom_id))::INTEGER AS moment_id, *
FROM instants
