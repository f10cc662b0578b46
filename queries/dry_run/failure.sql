-- The exception that ended the job. A parent's only passes on its child's.
SELECT exit_type, exit_message, exit_file AS file, exit_line AS line
FROM processes
WHERE exit_state = 'exception'
ORDER BY role = 'parent', last_seen_ns
LIMIT 1
