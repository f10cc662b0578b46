-- The free rows of blocks that are older than their file, or were live at its peak.
-- Computed for each event file, and concatenated.
CREATE TABLE _summary_frees AS
WITH file_peaks AS (
    SELECT file_id, ordinal::TINYINT AS device, first(peak_seq ORDER BY peak_bytes DESC, peak_seq) AS peak_seq
    FROM _summary_intervals
    GROUP BY ALL
),
marks AS (
    SELECT file_id, device, peak_seq, first_seq
    FROM file_peaks
    LEFT JOIN _summary_extents USING (file_id)
)
SELECT rows.* EXCLUDE (allocated, reserved)
FROM rows
LEFT JOIN marks USING (file_id, device)
WHERE kind BETWEEN _kind('free') AND _kind('free_completed')
    AND (allocation_id <= first_seq OR (allocation_id <= peak_seq AND peak_seq < seq))
