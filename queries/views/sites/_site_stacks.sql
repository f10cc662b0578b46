-- Each site's stack by content, so that the ranks of a job share the work of interpreting it.
CREATE TABLE _site_stacks AS
WITH frames AS (
    SELECT process_id, frame_id, hash(file, line, function, is_user) AS content FROM _frames
),
entries AS (
    SELECT process_id, site_id, unnest(stack) AS frame_id, generate_subscripts(stack, 1) AS depth FROM _raw_sites
),
hashed AS (
    SELECT process_id, site_id, sum(hash(xor(coalesce(content, 0), hash(depth)))) AS content
    FROM entries
    LEFT JOIN frames USING (process_id, frame_id)
    GROUP BY ALL
),
-- Numbered by first use and not by content, so that a redacted bundle has the same ids.
placed AS (
    SELECT *, process_id::BIGINT * 4294967296 + site_id AS place FROM hashed
),
firsts AS (
    SELECT content, min(place) AS first_place, row_number() OVER (ORDER BY min(place))::INTEGER AS stack_id
    FROM placed
    GROUP BY content
)
SELECT process_id, site_id, stack_id, place = first_place AS is_first
FROM placed
JOIN firsts USING (content)
