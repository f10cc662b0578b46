-- The free events of blocks that are older than their file, or were live at its peak.
WITH file_peaks AS (
    SELECT file_id, ordinal::TINYINT AS device, first_seq, first(peak_seq ORDER BY peak_bytes DESC, peak_seq) AS peak_seq
    FROM _summary_intervals
    LEFT JOIN _summary_extents USING (file_id)
    GROUP BY ALL
)
SELECT event_rows.* EXCLUDE (allocated, reserved)
FROM event_rows
LEFT JOIN file_peaks USING (file_id, device)
WHERE kind BETWEEN _kind('free') AND _kind('free_completed')
    AND (allocation_id <= first_seq OR (allocation_id <= peak_seq AND peak_seq < seq))
