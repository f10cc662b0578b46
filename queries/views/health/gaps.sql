-- One row per stretch of a process whose events are missing: dropped under overload, removed by the size
-- cap, not recorded between stop() and start(), or lost with a damaged file.
CREATE VIEW gaps AS
SELECT
    process_id, host, rank,
    _time(start_ns) AS start_ns,  -- the last event before it, or the start of recording
    _time(if(at_end, last_seen_ns, end_ns)) AS end_ns,  -- when the events resume, or the process was last seen
    missing_events  -- how many are missing
FROM _gaps
LEFT JOIN _processes USING (process_id)
ORDER BY process_id, after_seq
