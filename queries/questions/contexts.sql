-- The CUDA contexts on the selected GPUs, and what created each.
--
-- bytes           the context's size; NULL without NVML
-- estimated       whether that is an estimate
-- stray           true if the GPU is not the rank's own
-- own_device      the rank's own GPU
-- call            the call that created it
-- file            the source file of that call
-- thread          the operating system's id of the calling thread
-- current_device  that thread's current device before the call
-- step            the step in which it was created
-- created_ns      the time
SELECT
    host, gpu_uuid, gpu_id, device, rank, process_id, bytes, estimated, stray, own_device, call, file, line, thread,
    current_device, step, created_ns, site_id
FROM contexts
WHERE _in_scope()
    AND _from_source(process_id, site_id, $file, $line)
    AND _from_function(process_id, site_id, $call)
    AND _within(bytes, $min_bytes, $max_bytes)
ORDER BY gpu_id, rank, process_id
LIMIT $limit
