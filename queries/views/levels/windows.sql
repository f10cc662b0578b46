-- One row per process, device and window. A window is one step at first and grows with the run. Windows
-- outlast the size cap, so they cover even a run whose early events are gone.
CREATE VIEW windows AS
SELECT
    w.process_id, host, rank, d.device, gpu_id, gpu_uuid,
    window_id,  -- counts the process's windows
    _time(ts_ns) AS ts_ns,  -- when the window ended
    seq,  -- the number of its last event
    _known(step) AS step,  -- steps finished by then
    at_step,  -- it ended with a step, and not after a number of allocations
    floor_bytes,  -- the least that was allocated during it
    peak_bytes,  -- the most
    live_bytes,  -- allocated at its end
    _known(reserved_bytes) AS reserved_bytes  -- reserved at its end
FROM _raw_windows w
LEFT JOIN _devices d ON d.process_id = w.process_id AND d.ordinal = w.device
