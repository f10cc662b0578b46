-- Levels by step and by the phase that allocated: its position in _phase_name, 0 if it is unknown,
-- and -1 for events that are not allocations.
SELECT
    rows.process_id,
    device::INTEGER AS ordinal,
    step,
    if(kind = 0, coalesce(phase, 0), -1)::TINYINT AS phase,
    min(ts_ns) AS start_ns,
    max(ts_ns) AS end_ns,
    max(seq) AS end_seq,
    max(allocated) AS peak_bytes,
    arg_max(seq, allocated) AS peak_seq,
    arg_max(ts_ns, allocated) AS peak_ns,
    arg_max(site_id, allocated) AS peak_site_id,
    min(allocated) AS min_bytes,
    last(allocated) AS end_bytes,
    max(reserved) AS peak_reserved,
    count(*) AS events,
    sum(bytes)::BIGINT AS bytes
FROM rows
LEFT JOIN site_phases ON (rows.process_id::BIGINT << 32) + rows.site_id = site_phases.site_key
WHERE kind < 16
GROUP BY 1, 2, 3, 4
