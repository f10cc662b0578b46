-- The stretch to draw. A snapshot with no clock is drawn along its seqs.
SELECT
    coalesce($start_ns, min(if(start_ns > 0, start_ns, end_seq)), 0)::BIGINT AS start_ns,
    coalesce($end_ns, max(if(end_ns > 0, end_ns, end_seq)), 0)::BIGINT AS end_ns
FROM _intervals
SEMI JOIN _peaks USING (process_id, ordinal)
