-- One row per call that took or released GPU memory outside PyTorch's allocator.
-- Other columns are as in sites.
CREATE VIEW driver_calls AS
SELECT
    c.process_id, host, rank, d.device, gpu_id, gpu_uuid,
    kind,  -- context, communicator (NCCL) or library (cuBLAS, cuDNN)
    c.function,  -- the CUDA or library function, such as cudaSetDevice
    ts_ns AS start_ns,  -- when the call began
    end_ns,  -- when the call returned
    bytes,  -- the change in used memory that NVML reported; negative for a release
    estimated,  -- true if `bytes` was measured on the whole GPU, where other processes can affect it
    group_name,  -- for a communicator, the name of its process group
    _known(step) AS step,  -- how many optimizer steps had finished before the call
    nullif(c.site_id, 0) AS site_id,
    call,
    file,
    line
FROM _raw_driver_calls c
LEFT JOIN _devices d ON d.process_id = c.process_id AND d.ordinal = c.device
LEFT JOIN _sites s ON s.process_id = c.process_id AND s.site_id = c.site_id
