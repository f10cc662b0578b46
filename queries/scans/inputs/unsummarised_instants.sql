-- The moments that need an event file read again: those inside a file, other than its peak, after which something more
-- happens on the device.
SELECT process_id, m.file_id, ordinal, cut_seq, cut_ns
FROM _moments m
JOIN (
    SELECT
        file_id,
        ordinal,
        first(peak_seq ORDER BY peak_bytes DESC, peak_seq) AS peak_seq,
        max(end_seq) AS end_seq,
        max(end_ns) AS end_ns
    FROM _summary_intervals
    GROUP BY ALL
) USING (file_id, ordinal)
WHERE cut_seq <> peak_seq AND (end_seq > cut_seq OR end_ns > cut_ns)
ORDER BY ALL
