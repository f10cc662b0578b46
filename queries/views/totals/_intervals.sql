-- Allocated and reserved totals over time: from the events, and where those are missing, from checkpoints and windows.
CREATE VIEW _intervals AS
SELECT i.*, if(source = 'events', 'events', 'checkpoint') AS source
FROM _summary_intervals i
LEFT JOIN _event_files USING (file_id)
WHERE source IS NOT NULL
UNION ALL BY NAME
SELECT
    w.process_id,
    device AS ordinal,
    greatest(began_ns, g.start_ns) AS start_ns,
    ts_ns AS end_ns,
    seq AS end_seq,
    ts_ns AS peak_ns,
    step - at_step::INTEGER AS peak_step,
    peak_bytes,
    floor_bytes AS min_bytes,
    live_bytes AS end_bytes,
    reserved_bytes AS reserved_at_peak,
    reserved_bytes AS peak_reserved,
    reserved_bytes AS end_reserved,
    'window' AS source
FROM (SELECT *, lag(ts_ns) OVER (PARTITION BY process_id, device ORDER BY window_id) AS began_ns FROM _gap_windows) w
JOIN _gaps g ON g.process_id = w.process_id AND after_seq < seq AND seq < until_seq
