-- Memory that is bounded, but kept for nothing.
SELECT * FROM _waste ORDER BY wasted_bytes DESC, process_id, device
