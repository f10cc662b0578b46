-- The frames of some stacks, innermost first.
SELECT stack_id, right(file, 300) AS file, line, left(function, 200) AS function, is_user
FROM _stack_frames
WHERE stack_id IN (SELECT unnest($stack_ids::BIGINT[]))
ORDER BY stack_id, depth
