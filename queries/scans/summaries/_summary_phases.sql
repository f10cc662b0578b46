-- Allocated and reserved totals by step and phase.
SELECT
    (file_id >> 40)::INTEGER AS process_id,
    ordinal::INTEGER AS ordinal,
    step,
    phase,
    min(start_ns) AS start_ns,
    max(end_ns) AS end_ns,
    max(end_seq) AS end_seq,
    max(peak_bytes) AS peak_bytes,
    arg_max(peak_seq, height) AS peak_seq,
    arg_max(peak_ns, height) AS peak_ns,
    arg_max(peak_site_id, height) AS peak_site_id,
    min(min_bytes) AS min_bytes,
    arg_max(end_bytes, end_seq) AS end_bytes,
    max(peak_reserved) AS peak_reserved,
    sum(events)::BIGINT AS events,
    sum(bytes)::BIGINT AS bytes
FROM (SELECT *, (peak_bytes, -peak_seq) AS height FROM cells)
WHERE phase > -2
GROUP BY 1, 2, 3, 4
