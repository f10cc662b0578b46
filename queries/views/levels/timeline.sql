-- One row per process, device and short interval in which its memory changed. Every peak is in it, however
-- brief. The level stays at the interval's end value until the next row.
-- Other columns are as in peaks.
CREATE VIEW timeline AS
SELECT
    process_id, host, rank, device, gpu_id, gpu_uuid,
    _time(start_ns) AS start_ns,  -- the interval's first event
    _time(end_ns) AS end_ns,  -- its last
    _known(peak_step) AS step,  -- the step at its peak
    _time(peak_ns) AS peak_ns,  -- when it peaked
    peak_seq,
    peak_bytes AS peak_allocated_bytes,  -- the most that was allocated
    min_bytes AS min_allocated_bytes,  -- the least
    end_bytes AS end_allocated_bytes,
    _known(peak_reserved) AS peak_reserved_bytes,  -- the most that was reserved
    _known(end_reserved) AS end_reserved_bytes,
    source  -- events; or, where those are missing, window or checkpoint
FROM _intervals
LEFT JOIN _devices USING (process_id, ordinal)
SEMI JOIN _peaks USING (process_id, ordinal)
ORDER BY process_id, ordinal, end_seq, file_id
