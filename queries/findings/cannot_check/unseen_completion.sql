-- A job that ended normally got through its collectives, whether or not that was seen.
SELECT process_id
FROM _raw_collective_ends
WHERE EXISTS (FROM _processes WHERE rank IS NOT NULL AND exit_state = 'killed')
GROUP BY process_id
HAVING bool_and(outcome = 'enqueued')
