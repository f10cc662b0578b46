-- What holds for a call site's blocks as a whole. Of its large ones, `most_read` and `least_copied` are the least wasteful.
CREATE TABLE _site_usage AS
WITH marked AS (
    SELECT
        *,
        u AS block,
        2 * requested_bytes >= max(requested_bytes) FILTER (is_complete) OVER own AS is_large,
        2 * requested_bytes >= max(requested_bytes) OVER own AS is_large_so_far
    FROM _block_usage u
    WINDOW own AS (PARTITION BY process_id, device, site_id)
)
SELECT
    process_id, device, site_id,
    bool_or(status = 'needed') AS is_needed,
    max(allocated_step) FILTER (status IN ('freed', 'watched')) AS last_watched_step,
    arg_max(block, (read_bytes / requested_bytes, allocation_id)) FILTER (is_complete AND is_large) AS most_read,
    arg_max(block, (coalesce(source_bytes / requested_bytes, 1), allocation_id)) FILTER (is_large_so_far) AS least_copied
FROM marked
GROUP BY process_id, device, site_id
