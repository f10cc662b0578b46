-- One row per process and device on which it allocated. Peaks of different rows are at different instants
-- and must not be added; see `gpu_peaks`.
CREATE VIEW peaks AS
SELECT
    process_id, host, rank, device, gpu_id, gpu_uuid,
    peak_bytes AS peak_allocated_bytes,  -- as torch.cuda.max_memory_allocated() with no resets
    peak_reserved AS peak_reserved_bytes,  -- as torch.cuda.max_memory_reserved(); perhaps at another time
    _time(peak_ns) AS peak_ns,  -- when the allocated peak was first reached
    peak_seq,  -- the number of that event within its process
    _known(peak_step) AS peak_step,  -- the step that it was in
    nullif(peak_site_id, 0) AS peak_site_id,  -- the site whose allocation reached it
    end_bytes AS end_allocated_bytes,  -- allocated at the end
    _known(end_reserved) AS end_reserved_bytes,  -- reserved at the end
    exact  -- false if a higher peak could lie in missing events
FROM _peaks
ORDER BY process_id, gpu_id IS NULL, abs(ordinal)
