-- The first process that failed, whatever the command's exit status. A parent only passes on its child's failure.
SELECT exit_type, exit_message, exit_file AS file, exit_line AS line, exit_status
FROM processes
WHERE (exit_state = 'exception' OR exit_status IS NOT NULL OR (exit_state = 'killed' AND NOT $was_stopped))
    AND (role IN ('rank', 'parent') OR process_id IN (SELECT process_id FROM peaks WHERE gpu_id IS NOT NULL))
ORDER BY exit_state <> 'exception', role = 'parent', last_seen_ns
LIMIT 1
