-- The most that each process had allocated on each device: in the whole run. peak_within.sql takes parts of it.
--
-- host                  the machine
-- rank                  the rank
-- process_id            its process
-- device                the process's own name for the device
-- gpu_uuid              the physical GPU; NULL for the CPU, or if unknown
-- gpu_id                the GPU's number within this trace
-- peak_allocated_bytes  the highest sum of live tensors, as torch.cuda.max_memory_allocated() counts it
-- peak_reserved_bytes   the most that the allocator held, which can be at another instant; NULL on the CPU
-- peak_ns               the time of the allocated peak
-- peak_seq              its place in the process's order of events
-- step                  the step of the peak
-- phase                 the phase of the allocation that reached it
-- region                the region, if any was asked for
-- op                    the op of that allocation
-- file                  its source file
-- line                  its line
-- site_id               its site, as in the view `sites`
-- module                its path in the model
WITH spans AS (SELECT *, peak_step AS step, NULL::VARCHAR AS part FROM peaks)
FROM _highest(spans, $process_ids, $places, $per_step, $region)
WHERE _within(peak_allocated_bytes, $min_bytes, $max_bytes)
ORDER BY CASE WHEN $limit IS NOT NULL THEN peak_allocated_bytes END DESC, rank, process_id, device, step, peak_ns
LIMIT $limit
