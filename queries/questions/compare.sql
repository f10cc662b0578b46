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
WITH sides AS (
    SELECT
        coalesce(sum(bytes) FILTER (list_contains($a_moments::INTEGER[], moment_id)), 0) AS a_bytes,
        coalesce(sum(bytes) FILTER (list_contains($b_moments::INTEGER[], moment_id)), 0) AS b_bytes,
        _key($keys, 'op', op) AS op, _module_key($keys, module, pattern, layer) AS module,
        _key($keys, 'phase', phase) AS phase,
        _key($keys, 'category', category) AS category, _key($keys, 'file', file) AS file, _key($keys, 'line', line) AS line
    FROM _held_in_detail
    WHERE true
        AND _at(moment, gpu_id, oom_id, $gpu_moment, $host_moment, $oom_id)
        AND _among(process_id, $process_ids)
        AND _among(_place(gpu_id, device), $places)
        AND _from_source(process_id, site_id, $file, $line, $call, $region)
        AND _from_op(op, $op, $exclude_op)
        AND _from_module(process_id, module, $module, $exclude_module)
        AND _one_of(phase, $phase, $exclude_phase)
        AND _one_of(category, $category, $exclude_category)
        AND _in_form(dtype, shape, $dtype, $exclude_dtype, $last_dimension)
    GROUP BY ALL
)
SELECT
    $a::VARCHAR AS a, $b::VARCHAR AS b, op, module, category, phase, file, line, a_bytes, b_bytes,
    (a_bytes - b_bytes)::BIGINT AS difference_bytes
FROM sides
WHERE a_bytes + b_bytes > 0
    AND _within(abs(a_bytes - b_bytes), $min_bytes, $max_bytes)
ORDER BY abs(a_bytes - b_bytes) DESC, a_bytes DESC, file, line, op, module, category, phase
LIMIT $limit
