-- For each stack, the call of a model that it belongs to: the frames outside its outermost module.
-- A stack with no module is a call of its own.
CREATE TABLE _model_calls AS
WITH frames AS (
    SELECT
        *,
        max(if(NOT is_user AND ends_with(function, '_call_impl'), depth, 0)) OVER (PARTITION BY stack_id) AS module_depth
    FROM _stack_frames
)
SELECT
    stack_id,
    bit_xor(hash(file, line, depth - module_depth)) AS call_id,
    any_value(module_depth) > 0 AS in_module,
    bool_or(contains(file, 'distributed/pipelining/')) AS in_pipeline,
    arg_min(file, depth) FILTER (is_user) AS call_file,
    arg_min(line, depth) FILTER (is_user) AS call_line
FROM frames
WHERE depth > module_depth
GROUP BY stack_id
