-- For each process, whatever could hide a higher peak or a finding, and whether the job died with it.
-- How a small helper process ended does not count, unless it started the job.
SELECT
    process_id, p.rank, p.exit_state, p.mode, h.damaged_files, p.exit_type, reported,
    p.exit_file AS file,
    p.exit_line AS line,
    process_id IN (SELECT process_id FROM peaks WHERE NOT exact) AS inexact,
    process_id IN (SELECT process_id FROM _oom_outcomes WHERE outcome = 'unknown') AS ends_at_oom,
    (p.does_work OR (p.parent_process_id IS NULL AND p.role = 'parent')) AND ending <> 'dismissed' AS counts,
    counts AND (p.exit_state = 'exception' OR reported IS NOT NULL) AS died
FROM _processes p
JOIN trace_health h USING (process_id)
JOIN _endings USING (process_id)
ORDER BY ended_by IS NOT NULL, lost_child OR ending IN ('lost_peer', 'timeout'), NOT is_blamed, p.last_seen_ns, process_id
