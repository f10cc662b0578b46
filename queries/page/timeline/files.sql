-- The files with events in the range, and whether their intervals are too coarse for it.
SELECT
    file_id,
    bool_or(end_ns - start_ns > width_ns OR start_ns < from_ns OR end_ns > to_ns OR start_ns <= 0) AS coarse
FROM _intervals
JOIN axes USING (process_id, ordinal)
WHERE source = 'events' AND (start_ns <= 0 OR (end_ns >= from_ns AND start_ns <= to_ns))
GROUP BY file_id
ORDER BY file_id
