-- Where each call site that communicates is in the user's program. `path` has the user's frames from the outside in, and
-- `site_ranks` counts the processes that have ever been there, as a frame's `branch_ranks` does for its branch.
-- `ddp_part` is set for DDP's own calls.
CREATE TABLE _call_origins AS
WITH communicating AS (
    SELECT process_id, site_id, stack_id, file, line, phase, origin, backward_node, collective
    FROM _sites
    WHERE collective IS NOT NULL
),
statements AS (
    SELECT DISTINCT ON (file, line)
        file, line, s.* EXCLUDE (process_id, frame_id),
        count(DISTINCT process_id) OVER (PARTITION BY function, branch_first_line) AS branch_ranks
    FROM _raw_statements s
    JOIN _raw_frames USING (process_id, frame_id)
),
paths AS (
    SELECT
        stack_id,
        list({
            'file': file, 'line': line, 'function': function, 'loop_line': loop_line, 'loop_last_line': loop_last_line,
            'branch_line': branch_line, 'branch_first_line': branch_first_line, 'branch_last_line': branch_last_line,
            'branch_names_rank': branch_names_rank, 'branch_ranks': branch_ranks
        } ORDER BY depth DESC) AS path
    FROM _stack_frames
    SEMI JOIN communicating USING (stack_id)
    LEFT JOIN statements USING (file, line)
    WHERE is_user
    GROUP BY stack_id
)
SELECT
    process_id, site_id, file, line, path,
    count(DISTINCT process_id) OVER (PARTITION BY list_transform(path, lambda frame: (frame.function, frame.line))) AS site_ranks,
    CASE
        WHEN process_id NOT IN (SELECT process_id FROM models WHERE wrapper = 'ddp') THEN NULL
        WHEN phase = 'forward' AND origin = 'ddp' THEN 'forward'
        WHEN phase = 'backward' AND collective = 'all_reduce' AND coalesce(backward_node LIKE '%AccumulateGrad', true)
            THEN 'backward'
    END AS ddp_part
FROM communicating
LEFT JOIN paths USING (stack_id)
