-- Gives equal stacks one stack_id, so that the ranks of a job share the work of interpreting them.
CREATE TABLE _site_stacks AS
WITH frames AS (
    SELECT process_id, frame_id, hash(file, line, function, is_user) AS content FROM _frames
),
-- Ranks that run the same code mostly number its frames alike. Their stacks are then equal if their lists of frame ids
-- are, so only the first site with each list needs its frames looked up.
numberings AS (
    SELECT process_id, bit_xor(hash(xor(content, hash(frame_id)))) AS numbering FROM frames GROUP BY ALL
),
keyed AS MATERIALIZED (
    SELECT process_id, site_id, _site_key(process_id, site_id) AS site_key, xor(coalesce(numbering, 0), hash(stack)) AS list_key
    FROM _raw_sites
    LEFT JOIN numberings USING (process_id)
    WHERE len(stack) > 0
),
entries AS (
    SELECT process_id, list_key, site_key, unnest(stack) AS frame_id, generate_subscripts(stack, 1) AS depth
    FROM _raw_sites
    JOIN (SELECT list_key, min(site_key) AS site_key FROM keyed GROUP BY ALL) ON site_key = _site_key(process_id, site_id)
),
lists AS (
    SELECT list_key, min(site_key) OVER (PARTITION BY sum(hash(xor(coalesce(content, 0), hash(depth))))) AS first_site_key
    FROM entries
    LEFT JOIN frames USING (process_id, frame_id)
    GROUP BY list_key, site_key
)
-- Numbered by first use and not by content, so that a redacted bundle has the same ids.
SELECT process_id, site_id, stack_id, site_key = first_site_key AS is_first
FROM keyed
JOIN (SELECT *, dense_rank() OVER (ORDER BY first_site_key)::INTEGER AS stack_id FROM lists) USING (list_key)
