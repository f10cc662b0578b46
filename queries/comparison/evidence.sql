-- For each process, whatever could hide a higher peak or a finding.
SELECT
    process_id, processes.rank, exit_state, mode, missing, damaged_files, missing_events,
    process_id IN (SELECT process_id FROM peaks WHERE NOT exact) AS inexact
FROM processes
JOIN trace_health USING (process_id)
