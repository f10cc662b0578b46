-- What a call site's blocks usually go through, for those that were not observed or that an OOM cut short. The later
-- half of its observed blocks stands for them, since the first steps have more events, such as new segments.
CREATE TABLE _site_usage AS
WITH marked AS (
    SELECT
        *,
        u AS block,
        is_complete AND status = 'freed' AND NOT is_long_lived AS is_usual,
        allocation_id >= quantile_cont(allocation_id, 0.5) FILTER (is_usual) OVER own AS is_late,
        2 * requested_bytes >= max(requested_bytes) FILTER (is_complete) OVER own AS is_large,
        2 * requested_bytes >= max(requested_bytes) OVER own AS is_large_so_far
    FROM _block_usage u
    WINDOW own AS (PARTITION BY process_id, device, site_id)
)
SELECT
    process_id, device, site_id,
    bool_or(status = 'needed') AS is_needed,
    max(allocated_step) FILTER (status IN ('freed', 'watched')) AS last_watched_step,
    max(last_use_seq - allocation_id) FILTER (is_usual AND is_late) AS events_in_use,
    max(release_seq - allocation_id) FILTER (is_usual AND is_late) AS events_in_graph,
    arg_max(block, (last_use_seq - allocation_id, allocation_id)) FILTER (is_usual AND is_late) AS usual,
    arg_max(block, (read_bytes / requested_bytes, allocation_id)) FILTER (is_complete AND is_large) AS most_read,
    arg_max(block, (coalesce(source_bytes / requested_bytes, 1), allocation_id)) FILTER (is_large_so_far) AS least_copied
FROM marked
GROUP BY process_id, device, site_id
