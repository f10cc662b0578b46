-- The frames of each distinct stack. Depth 1 is the innermost.
CREATE TABLE _stack_frames AS
WITH entries AS (
    SELECT stack_id, process_id, unnest(stack) AS frame_id, generate_subscripts(stack, 1)::INTEGER AS depth
    FROM _raw_sites
    LEFT JOIN _site_stacks USING (process_id, site_id)
    WHERE is_first
)
SELECT stack_id, depth, file, line, function, coalesce(is_user, false) AS is_user
FROM entries
LEFT JOIN _frames USING (process_id, frame_id)
