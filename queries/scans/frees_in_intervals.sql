-- The free events of the blocks that were live during any of the ranges of events in `intervals`.
SELECT * EXCLUDE (allocated, reserved)
FROM rows
SEMI JOIN intervals
    ON rows.file_id = intervals.file_id AND device = ordinal AND allocation_id <= end_seq AND seq > start_seq
WHERE kind BETWEEN _kind('free') AND _kind('free_completed')
