-- How long a call site's blocks are usually in use, for those that were not observed or that an OOM cut short. One op
-- can make several blocks, so there is a row for each `size`, and one with none for a size that was not seen. The later
-- half of the observed blocks stands for them, since the first steps have more events, such as new segments.
CREATE TABLE _usual_usage AS
WITH late AS (
    SELECT u.*, u AS block, size
    FROM _block_usage u, unnest([requested_bytes, NULL]) sizes(size)
    WHERE is_complete AND status = 'freed' AND NOT is_long_lived
    QUALIFY allocation_id >= quantile_cont(allocation_id, 0.5) OVER (PARTITION BY process_id, device, site_id, size)
)
SELECT
    process_id, device, site_id, size,
    max(last_use_seq - allocation_id) AS events_in_use,
    max(release_seq - allocation_id) AS events_in_graph,
    arg_max(block, (last_use_seq - allocation_id, allocation_id)) AS usual
FROM late
GROUP BY process_id, device, site_id, size
