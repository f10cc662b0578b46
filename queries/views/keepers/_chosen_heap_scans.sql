-- Which heap scan describes each process's device, for each `choice`. `peak` is the scan that found the most memory,
-- and `end` is the last. `failure` is the scan at the OOM that ended the process, else at its first OOM, else the last.
-- `usual` is the scan at that fatal OOM, else the one that found the most memory.
CREATE TABLE _chosen_heap_scans AS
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
),
-- A scan that found a device empty has no rows for it, but still describes it.
candidates AS (
    SELECT
        process_id, host, rank, device, gpu_id, census_id, _time(ts_ns) AS ts_ns, step, reason, complete,
        coalesce(bytes, 0) AS census_bytes, coalesce(is_fatal, false) AS is_fatal,
        count(*) OVER (PARTITION BY process_id, device) AS censuses
    FROM _raw_censuses
    JOIN (SELECT DISTINCT process_id, host, rank, device, gpu_id FROM keepers) USING (process_id)
    LEFT JOIN totals USING (process_id, device, census_id)
    LEFT JOIN fatal USING (process_id, census_id)
)
SELECT *
FROM candidates, (VALUES ('usual'), ('failure'), ('peak'), ('end')) AS choices(choice)
QUALIFY row_number() OVER (
    PARTITION BY process_id, device, choice
    ORDER BY
        choice IN ('usual', 'failure') AND is_fatal DESC,
        CASE WHEN choice = 'failure' AND reason = 'oom' AND NOT is_fatal THEN census_id END NULLS LAST,
        CASE WHEN choice IN ('usual', 'peak') THEN census_bytes END DESC,
        census_id DESC
) = 1
ORDER BY process_id, device, choice
