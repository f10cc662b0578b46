-- The free events of the blocks that were live at any of `instants`.
SELECT * EXCLUDE (allocated, reserved)
FROM rows
SEMI JOIN instants
    ON rows.file_id = instants.file_id
    AND device = ordinal
    AND allocation_id <= cut_seq AND allocated_ns <= cut_ns
    AND (seq > cut_seq OR ts_ns > cut_ns)
WHERE kind BETWEEN _kind('free') AND _kind('free_completed')
