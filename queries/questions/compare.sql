-- What two sides hold, each at its own peak, largest difference first.
--
-- a                 the side that was named first, such as `rank 1`
-- b                 the other side
-- op                the outermost operator. This and the next five are NULL unless rows are grouped by them
-- module            the path in the model
-- category          what the memory is for
-- phase             when in a step it was allocated
-- file              the innermost source file of the user's
-- line              the line in that file
-- a_bytes           live on side a
-- b_bytes           live on side b
-- difference_bytes  a_bytes minus b_bytes
WITH held AS (
    {parts/held_by_site}
),
sides AS (
    SELECT
        coalesce(sum(bytes) FILTER (list_contains($a_moments::INTEGER[], moment_id)), 0) AS a_bytes,
        coalesce(sum(bytes) FILTER (list_contains($b_moments::INTEGER[], moment_id)), 0) AS b_bytes,
        {parts/keys}
    FROM held
    GROUP BY ALL
)
SELECT
    $a::VARCHAR AS a, $b::VARCHAR AS b, op, module, category, phase, file, line, a_bytes, b_bytes,
    (a_bytes - b_bytes)::BIGINT AS difference_bytes
FROM sides
WHERE a_bytes + b_bytes > 0
    AND abs(a_bytes - b_bytes) >= $min_bytes
    AND abs(a_bytes - b_bytes) <= $max_bytes
ORDER BY abs(a_bytes - b_bytes) DESC, a_bytes DESC, file, line, op, module, category, phase
LIMIT $limit
