-- One row per CUDA context, including those in which nothing was ever allocated.
-- Other columns are as in driver_calls.
CREATE TABLE contexts AS
SELECT
    c.process_id, d.host, d.rank, d.device, d.gpu_id, d.gpu_uuid,
    ts_ns AS created_ns,  -- when the context was created, or found
    call,
    c.function,
    file,
    line,
    bytes,  -- the memory that creating it took, as measured by NVML
    estimated,
    d.stray,  -- true if this is an extra context, on a GPU that is not the process's own; see `devices`
    o.device AS own_device,  -- the process's own GPU; see `devices`
    if(current_device >= 0, _device_name(current_device), NULL) AS current_device,  -- the thread's current device before the call
    nullif(thread, 0) AS thread,  -- the operating system's id of the thread that created it
    _known(step) AS step,
    nullif(c.site_id, 0) AS site_id,
    origin,
    d.allocations
FROM _raw_driver_calls c
LEFT JOIN devices d ON d.process_id = c.process_id AND d.device = _device_name(c.device)
LEFT JOIN devices o ON o.process_id = c.process_id AND o.own
LEFT JOIN _sites s ON s.process_id = c.process_id AND s.site_id = c.site_id
WHERE kind = 'context'
QUALIFY row_number() OVER (PARTITION BY c.process_id, c.device ORDER BY bytes IS NULL, ts_ns) = 1
ORDER BY c.process_id, c.device
