-- One row per process, device and window. A window is a time range that is one step long at first, and longer as the
-- run goes on. The size cap never removes windows, so they cover even a run whose early events are gone.
CREATE VIEW windows AS
SELECT
    w.process_id, host, rank, d.device, gpu_id, gpu_uuid,
    window_id,  -- numbers the process's windows
    _time(ts_ns) AS ts_ns,  -- when the window ended
    seq,  -- the number of the window's last event
    _known(step) AS step,  -- how many optimizer steps had finished at the window's end
    at_step,  -- true if the window ended with an optimizer step, and not after a number of allocations
    floor_bytes,  -- the minimum allocated memory during the window
    peak_bytes,  -- the maximum allocated memory during the window
    live_bytes,  -- the memory allocated at the window's end
    _known(reserved_bytes) AS reserved_bytes  -- the memory reserved at the window's end
FROM _raw_windows w
LEFT JOIN _devices d ON d.process_id = w.process_id AND d.ordinal = w.device
