-- The CUDA contexts on the selected GPUs, and what created each.
--
-- host            the machine
-- gpu_uuid        the physical GPU
-- gpu_id          the GPU's number within this trace
-- device          the process's own name for it
-- rank            the rank that has the context
-- process_id      its process
-- bytes           the context's size; NULL without NVML
-- estimated       whether that is an estimate
-- stray           whether the GPU is not the rank's own
-- own_device      the rank's own GPU
-- call            the call that created it
-- file            the source file of that call
-- line            its line
-- thread          the operating system's id of the calling thread
-- current_device  that thread's current device before the call
-- step            the step in which it was created
-- created_ns      the time
-- site_id         the site of that call, as in the view `sites`
SELECT
    host, gpu_uuid, gpu_id, device, rank, process_id, bytes, estimated, stray, own_device, call, file, line, thread,
    current_device, step, created_ns, site_id
FROM contexts
WHERE true
    AND _among(process_id, $process_ids)
    AND _among(_place(gpu_id, device), $places)
    AND _from_source(process_id, site_id, $file, $line, $call, $region)
    AND _within(bytes, $min_bytes, $max_bytes)
ORDER BY gpu_id, rank, process_id
LIMIT $limit
