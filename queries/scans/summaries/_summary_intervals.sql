-- Each file's allocated and reserved totals over time, in up to about a thousand intervals.
SELECT
    file_id,
    (file_id >> 40)::INTEGER AS process_id,
    ordinal::INTEGER AS ordinal,
    min(start_seq) AS start_seq,
    max(end_seq) AS end_seq,
    min(start_ns) AS start_ns,
    max(end_ns) AS end_ns,
    max(peak_bytes) AS peak_bytes,
    arg_max(peak_seq, height) AS peak_seq,
    arg_max(peak_ns, height) AS peak_ns,
    arg_max(step, height) AS peak_step,
    arg_max(if(phase >= 0, peak_site_id, 0), height) AS peak_site_id,
    arg_max(reserved_at_peak, height) AS reserved_at_peak,
    min(min_bytes) AS min_bytes,
    arg_max(end_bytes, end_seq) AS end_bytes,
    arg_max(end_reserved, end_seq) AS end_reserved,
    max(peak_reserved) AS peak_reserved,
    max(if(phase = -2, requested_bytes, NULL)) AS reserved_so_far  -- only a peak file fills this in
FROM (SELECT *, (peak_bytes, -peak_seq) AS height FROM cells)
GROUP BY file_id, ordinal, interval_id
