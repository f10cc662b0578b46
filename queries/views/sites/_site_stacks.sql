-- Each site's stack by content, so that the ranks of a job share the work of interpreting it.
CREATE TABLE _site_stacks AS
WITH frames AS (
    SELECT process_id, frame_id, hash(file, line, function, is_user) AS content FROM _raw_frames
),
entries AS (
    SELECT process_id, site_id, unnest(stack) AS frame_id, generate_subscripts(stack, 1) AS depth FROM _raw_sites
),
hashed AS (
    SELECT process_id, site_id, sum(hash(xor(coalesce(content, 0), hash(depth)))) AS content
    FROM entries
    LEFT JOIN frames USING (process_id, frame_id)
    GROUP BY ALL
)
SELECT
    process_id,
    site_id,
    (dense_rank() OVER (ORDER BY content))::INTEGER AS stack_id,
    row_number() OVER (PARTITION BY content ORDER BY process_id, site_id) = 1 AS is_first
FROM hashed
