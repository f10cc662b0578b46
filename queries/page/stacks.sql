-- The frames of some stacks, outermost first. Past $depth frames, the middle of a stack is left out.
SELECT stack_id, depth, right(file, 300) AS file, line, left(function, 200) AS function, is_user
FROM _stack_frames
WHERE stack_id IN (SELECT unnest($stack_ids::BIGINT[]))
QUALIFY depth <= $depth // 2 OR depth > max(depth) OVER (PARTITION BY stack_id) - $depth // 2
ORDER BY stack_id, depth DESC
