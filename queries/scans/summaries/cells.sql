-- Totals for each interval, step and phase. The summaries of the intervals and of the phases are both made from these.
--
-- An interval ends after about 1/512 of the file's events or of its time, so both a burst and a long quiet period keep
-- their shape. A phase is as _phase_name numbers it, 0 if it is unknown, -1 for an event that is not an allocation and
-- -2 for a checkpoint.
SELECT
    file_id,
    device AS ordinal,
    (seq >> seq_bits) + (ts_ns >> time_bits) AS interval_id,
    step,
    CASE WHEN kind = _kind('alloc') THEN coalesce(site_phase, 0) WHEN kind = _kind('checkpoint') THEN -2
        ELSE -1 END::TINYINT AS phase,
    min(seq) AS start_seq,
    max(seq) AS end_seq,
    min(ts_ns) AS start_ns,
    max(ts_ns) AS end_ns,
    max(allocated) AS peak_bytes,
    arg_max(seq, allocated) AS peak_seq,
    arg_max(ts_ns, allocated) AS peak_ns,
    arg_max(site_id, allocated) AS peak_site_id,
    arg_max(reserved, allocated) AS reserved_at_peak,
    min(allocated) AS min_bytes,
    last(allocated) AS end_bytes,
    last(reserved) AS end_reserved,
    max(reserved) AS peak_reserved,
    max(requested_bytes) AS requested_bytes,
    count(*) AS events,
    sum(bytes)::BIGINT AS bytes
FROM placed_rows
WHERE _has_totals(kind)
GROUP BY 1, 2, 3, 4, 5
