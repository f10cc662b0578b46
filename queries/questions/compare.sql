-- What two sides hold, largest difference first. A side is some rows of `moments`, or a module, op or dtype.
--
-- a                 the side that was named first, such as `rank 1`
-- b                 the other side
-- a_bytes           live on side a
-- b_bytes           live on side b
-- difference_bytes  a_bytes minus b_bytes
WITH selected AS (
    SELECT
        *,
        _among(moment_id, $a_moments::INTEGER[]) AND _from_op(op, $a_op, NULL) AND _one_of(dtype, $a_dtype, NULL)
            AND _from_module(process_id, module, $a_module)
            AS in_a,
        _among(moment_id, $b_moments::INTEGER[]) AND _from_op(op, $b_op, NULL) AND _one_of(dtype, $b_dtype, NULL)
            AND _from_module(process_id, module, $b_module)
            AS in_b
    FROM _live_blocks
    WHERE _at_moment() AND _selected_block()
),
sides AS (
    SELECT
        _key($keys, 'op', op) AS op, _module_key($keys, module, pattern, layer) AS module,
        _key($keys, 'category', category) AS category, _key($keys, 'phase', phase) AS phase,
        _key($keys, 'file', file) AS file, _key($keys, 'line', line) AS line,
        sum(if(in_a, bytes, 0)) AS a_bytes, sum(if(in_b, bytes, 0)) AS b_bytes
    FROM selected
    WHERE in_a OR in_b
    GROUP BY ALL
)
SELECT $a::VARCHAR AS a, $b::VARCHAR AS b, *, (a_bytes - b_bytes)::BIGINT AS difference_bytes
FROM sides
WHERE a_bytes + b_bytes > 0
    AND _within(abs(a_bytes - b_bytes), $min_bytes, $max_bytes)
ORDER BY abs(a_bytes - b_bytes) DESC, a_bytes DESC, file, line, op, module, category, phase
LIMIT $limit
