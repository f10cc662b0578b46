-- One row per call that took or released GPU memory outside PyTorch's allocator.
-- Other columns are as in sites.
CREATE VIEW driver_calls AS
SELECT
    c.process_id, host, rank, d.device, gpu_id, gpu_uuid,
    kind,  -- context, communicator (NCCL) or library (cuBLAS, cuDNN)
    c.function,  -- the CUDA or library function, such as cudaSetDevice
    ts_ns AS start_ns,  -- when the call began
    end_ns,  -- when it returned
    bytes,  -- the change that NVML saw; negative for a release
    estimated,  -- measured on the whole GPU, which other processes can disturb
    group_name,  -- a communicator's process group
    _known(step) AS step,  -- optimizer steps finished before it
    nullif(c.site_id, 0) AS site_id,
    call,
    file,
    line
FROM _raw_driver_calls c
LEFT JOIN _devices d ON d.process_id = c.process_id AND d.ordinal = c.device
LEFT JOIN _sites s ON s.process_id = c.process_id AND s.site_id = c.site_id
