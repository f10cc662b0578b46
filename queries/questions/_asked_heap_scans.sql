-- The heap scan that describes each process's device: that of $choice or, for a variable, the one in which it holds
-- the most. It is written in place of each call.
CREATE MACRO _asked_heap_scans() AS TABLE
WITH scans AS (
    SELECT
        process_id, device, census_id, ts_ns, step, reason, complete, 'variable' AS choice, false AS is_fatal,
        sum(bytes)::BIGINT AS census_bytes, sum(bytes) FILTER (_has_name(path, $variable)) AS held_bytes
    FROM keepers
    WHERE $variable IS NOT NULL AND $choice = 'usual'
    GROUP BY process_id, device, census_id, ts_ns, step, reason, complete
    QUALIFY held_bytes > 0 AND row_number() OVER (PARTITION BY process_id, device ORDER BY held_bytes DESC, census_id DESC) = 1
),
usual AS (FROM _chosen_heap_scans WHERE choice = $choice)
FROM usual ANTI JOIN scans USING (process_id, device)
UNION ALL BY NAME
SELECT s.* EXCLUDE (held_bytes), host, rank, gpu_id, censuses FROM scans s JOIN usual USING (process_id, device)
