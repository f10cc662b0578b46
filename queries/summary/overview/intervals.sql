-- Each file's levels, thinned. An interval ends after 1/512 of the file's events or of its time, so both
-- a burst and a long quiet stretch keep their shape. Kinds are those of schema.Kind.
WITH scales AS (
    SELECT
        file_id,
        ceil(log2((last_seq - first_seq) / 512 + 1))::BIGINT AS seq_bits,
        ceil(log2((last_ns - first_ns) / 512 + 1))::BIGINT AS time_bits
    FROM extents
)
SELECT
    file_id,
    (file_id >> 40)::INTEGER AS process_id,
    device::INTEGER AS ordinal,
    min(seq) AS start_seq,
    max(seq) AS end_seq,
    min(ts_ns) AS start_ns,
    max(ts_ns) AS end_ns,
    max(allocated) AS peak_bytes,
    arg_max(seq, allocated) AS peak_seq,
    arg_max(ts_ns, allocated) AS peak_ns,
    arg_max(step, allocated) AS peak_step,
    arg_max(if(kind = 0, site_id, 0), allocated) AS peak_site_id,
    arg_max(reserved, allocated) AS reserved_at_peak,
    min(allocated) AS min_bytes,
    last(allocated) AS end_bytes,
    last(reserved) AS end_reserved,
    max(reserved) AS peak_reserved,
    max(if(kind = 16, requested_bytes, NULL)) AS reserved_so_far  -- only a peak file fills this in
FROM rows
LEFT JOIN scales USING (file_id)
WHERE kind <= 16
GROUP BY file_id, device, (seq >> seq_bits) + (ts_ns >> time_bits)
