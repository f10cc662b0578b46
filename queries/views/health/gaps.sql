-- One row per time range in which a process's events are missing: dropped under overload, removed by the size cap, not
-- recorded between stop() and start(), or lost with a damaged file.
CREATE VIEW gaps AS
SELECT
    process_id, host, rank,
    _time(start_ns) AS start_ns,  -- the time of the last event before the gap, or the start of recording
    _time(if(at_end, last_seen_ns, end_ns)) AS end_ns,  -- when the events resume, or the process was last seen
    missing_events  -- how many events are missing
FROM _gaps
LEFT JOIN _processes USING (process_id)
ORDER BY process_id, after_seq
