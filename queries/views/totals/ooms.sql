-- One row per allocation that failed, in PyTorch's allocator or outside it, whether or not the job survived it.
-- Other columns are as in sites.
CREATE TABLE ooms AS
SELECT
    (row_number() OVER (ORDER BY ts_ns, o.process_id, seq) - 1)::INTEGER AS oom_id,  -- numbers the job's OOMs by time
    o.process_id, host, rank, d.device, gpu_id, gpu_uuid,
    _time(ts_ns) AS ts_ns,  -- when the allocation failed
    seq,  -- the number of the process's last event before the failure
    _known(step) AS step,  -- how many optimizer steps had finished before the failure
    _known(requested_bytes) AS requested_bytes,  -- the size that was requested
    _known(allocated_bytes) AS allocated_bytes,  -- the memory that the process had allocated on the device
    _known(reserved_bytes) AS reserved_bytes,  -- the memory that its allocator had reserved on the device
    _known(largest_free_bytes) AS largest_free_bytes,  -- the largest free block in the allocator's cache, on any stream
    _known(device_free_bytes) AS device_free_bytes,  -- the device's free memory, according to the driver
    _known(limit_bytes) AS limit_bytes,  -- the limit from set_per_process_memory_fraction
    _known(stream) AS stream,  -- the CUDA stream, numbered by first use; 0 is the default stream
    nullif(o.site_id, 0) AS site_id,
    op,
    module,
    phase,
    file,
    line,
    requester  -- what failed to allocate: NULL for PyTorch's allocator; else context, CUDA, cudaMallocAsync, or a library such as cuBLAS, NCCL or RMM
FROM _raw_ooms o
LEFT JOIN _devices d ON d.process_id = o.process_id AND d.ordinal = o.device
LEFT JOIN _sites s ON s.process_id = o.process_id AND s.site_id = o.site_id
ORDER BY oom_id
