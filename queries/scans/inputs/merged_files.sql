-- The files that cover the time range in which each shared GPU's peak may lie, or are the last before it.
WITH files AS (
    SELECT *, lead(first_ns) OVER (PARTITION BY process_id ORDER BY file_id) AS next_ns
    FROM _event_files
    WHERE source = 'events'
)
SELECT gpu_id, file_id, ordinal, until_ns
FROM _shared_peak_bounds b
JOIN _peaks p USING (gpu_id)
JOIN files f ON f.process_id = p.process_id
WHERE first_ns <= search_end_ns AND (next_ns IS NULL OR next_ns >= search_start_ns)
ORDER BY gpu_id, file_id
