-- One interval for each bucket of the timeline. Everything before the range is bucket -1.
SELECT
    rows.process_id,
    ordinal,
    max(ts_ns) AS end_ns,
    max(seq) AS end_seq,
    max(allocated) AS peak_bytes,
    arg_max(seq, allocated) AS peak_seq,
    arg_max(ts_ns, allocated) AS peak_ns,
    arg_max(step, allocated) AS peak_step,
    max(reserved) AS peak_reserved,
    min(allocated) AS min_bytes,
    last(allocated) AS end_bytes,
    last(reserved) AS end_reserved
FROM (SELECT *, if(ts_ns > 0, ts_ns, seq) AS position FROM rows) rows
LEFT JOIN axes ON rows.process_id = axes.process_id AND device = ordinal
WHERE _has_totals(kind) AND coalesce(position <= to_ns, false)
GROUP BY rows.process_id, ordinal, if(position < from_ns, -1, (position - from_ns) // width_ns)
