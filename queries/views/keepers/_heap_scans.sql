-- One row per heap scan and device. A scan that found a device empty has no keepers there, but still describes it.
CREATE VIEW _heap_scans AS
WITH totals AS (
    SELECT process_id, device, census_id, sum(bytes)::BIGINT AS bytes FROM keepers GROUP BY ALL
),
-- Not every OOM gets a heap scan, so each scan is matched to the nearest OOM.
fatal AS (
    SELECT process_id, census_id, arg_min(outcome, abs(_time(c.ts_ns) - o.ts_ns)) = 'fatal' AS is_fatal
    FROM _raw_censuses c
    JOIN ooms o USING (process_id)
    JOIN (SELECT oom_id, outcome FROM _oom_outcomes) USING (oom_id)
    WHERE reason = 'oom'
    GROUP BY ALL
)
SELECT
    process_id, host, rank, device, gpu_id, census_id, _time(ts_ns) AS ts_ns, step, reason, complete,
    coalesce(bytes, 0) AS census_bytes, coalesce(is_fatal, false) AS is_fatal,
    count(*) OVER (PARTITION BY process_id, device) AS censuses
FROM _raw_censuses
JOIN (SELECT DISTINCT process_id, host, rank, device, gpu_id FROM keepers) USING (process_id)
LEFT JOIN totals USING (process_id, device, census_id)
LEFT JOIN fatal USING (process_id, census_id)
