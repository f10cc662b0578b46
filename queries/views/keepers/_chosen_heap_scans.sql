-- Which heap scan describes each process's device, for each `choice`. `peak` is the scan that found the most memory,
-- and `end` is the last. `failure` is the scan at the OOM that ended the process, else at its first OOM, else the last.
-- `usual` is the scan at that fatal OOM, else the one that found the most memory.
CREATE TABLE _chosen_heap_scans AS
SELECT *
FROM _heap_scans, (VALUES ('usual'), ('failure'), ('peak'), ('end')) AS choices(choice)
QUALIFY row_number() OVER (
    PARTITION BY process_id, device, choice
    ORDER BY
        choice IN ('usual', 'failure') AND is_fatal DESC,
        CASE WHEN choice = 'failure' AND reason = 'oom' AND NOT is_fatal THEN census_id END NULLS LAST,
        CASE WHEN choice IN ('usual', 'peak') THEN census_bytes END DESC,
        census_id DESC
) = 1
ORDER BY process_id, device, choice
