-- The free events of the blocks that were live during any of the ranges of events in `stretches`.
SELECT * EXCLUDE (allocated, reserved)
FROM rows
SEMI JOIN stretches
    ON rows.file_id = stretches.file_id AND device = ordinal AND allocation_id <= end_seq AND seq > start_seq
WHERE kind BETWEEN _kind('free') AND _kind('free_completed')
