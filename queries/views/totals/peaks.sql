-- One row per process and device on which it allocated. The peaks of different rows are at different times and must not
-- be added; see `gpu_peaks`.
CREATE VIEW peaks AS
SELECT
    process_id, host, rank, device, gpu_id, gpu_uuid,
    peak_bytes AS peak_allocated_bytes,  -- as torch.cuda.max_memory_allocated() with no resets
    peak_reserved AS peak_reserved_bytes,  -- as torch.cuda.max_memory_reserved(); it can be at another time than the allocated peak
    _time(peak_ns) AS peak_ns,  -- when the allocated peak was first reached
    peak_seq,  -- the number, within its process, of the event that reached the peak
    _known(peak_step) AS peak_step,  -- the step in which the peak was reached
    nullif(peak_site_id, 0) AS peak_site_id,  -- the call site whose allocation reached the peak
    end_bytes AS end_allocated_bytes,  -- the memory allocated at the end
    _known(end_reserved) AS end_reserved_bytes,  -- the memory reserved at the end
    exact  -- false if a higher peak could lie in missing events
FROM _peaks
ORDER BY process_id, gpu_id IS NULL, abs(ordinal)
