-- Each site's stack by content, so that the ranks of a job share the work of interpreting it.
CREATE TABLE _site_stacks AS
WITH frames AS (
    SELECT process_id, frame_id, hash(file, line, function, is_user) AS content FROM _frames
),
-- Ranks that run the same code mostly number its frames alike, so most stacks need not be taken apart.
numberings AS (
    SELECT process_id, bit_xor(hash(xor(content, hash(frame_id)))) AS numbering FROM frames GROUP BY ALL
),
spelt AS MATERIALIZED (
    SELECT process_id, site_id, numbering, hash(stack) AS spelling
    FROM _raw_sites
    LEFT JOIN numberings USING (process_id)
    WHERE len(stack) > 0
),
examples AS (
    SELECT process_id, site_id, numbering, spelling
    FROM spelt
    SEMI JOIN (SELECT min(process_id) AS process_id FROM spelt GROUP BY numbering, spelling) USING (process_id)
),
entries AS (
    SELECT process_id, site_id, unnest(stack) AS frame_id, generate_subscripts(stack, 1) AS depth
    FROM _raw_sites
    SEMI JOIN examples USING (process_id)
),
contents AS (
    SELECT process_id, site_id, sum(hash(xor(coalesce(content, 0), hash(depth)))) AS content
    FROM entries
    LEFT JOIN frames USING (process_id, frame_id)
    GROUP BY ALL
),
hashed AS (
    SELECT s.process_id, s.site_id, content
    FROM spelt s
    JOIN (SELECT DISTINCT ON (numbering, spelling) * FROM examples JOIN contents USING (process_id, site_id)) e
        ON s.numbering IS NOT DISTINCT FROM e.numbering AND s.spelling = e.spelling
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
