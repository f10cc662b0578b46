-- One row per process, device and short interval in which its memory changed. Every peak is in it, however brief.
-- Memory stays at the interval's end value until the next row.
-- Other columns are as in peaks.
CREATE VIEW timeline AS
SELECT
    process_id, host, rank, device, gpu_id, gpu_uuid,
    _time(start_ns) AS start_ns,  -- the time of the interval's first event
    _time(end_ns) AS end_ns,  -- the time of its last event
    _known(peak_step) AS step,  -- the step in which the interval's peak was reached
    _time(peak_ns) AS peak_ns,  -- when the peak was reached
    peak_seq,
    peak_bytes AS peak_allocated_bytes,  -- the maximum allocated memory
    min_bytes AS min_allocated_bytes,  -- the minimum allocated memory
    end_bytes AS end_allocated_bytes,
    _known(peak_reserved) AS peak_reserved_bytes,  -- the maximum reserved memory
    _known(end_reserved) AS end_reserved_bytes,
    source  -- where the row comes from: events; or, if those are missing, window (see `windows`) or checkpoint (the recorder's list of live blocks at a peak or an OOM)
FROM _intervals
LEFT JOIN _devices USING (process_id, ordinal)
SEMI JOIN _peaks USING (process_id, ordinal)
ORDER BY process_id, ordinal, end_seq, file_id
