-- The most that each process had allocated on each device: in the whole run, or in some steps, phases or regions.
-- `op`, `module`, `phase`, `file`, `line` and `site_id` are those of the allocation that reached the peak.
--
-- peak_allocated_bytes  the highest sum of live tensors, as torch.cuda.max_memory_allocated() counts it
-- peak_reserved_bytes   the most that the allocator had reserved, which can be at another time; NULL on the CPU
-- peak_ns               the time of the allocated peak
-- peak_seq              its position in the process's sequence of events
-- step                  the step of the peak
-- region                the region, if any was asked for
WITH highest AS (
    SELECT * REPLACE (max(peak_reserved_bytes) OVER same AS peak_reserved_bytes)
    FROM _spans()
    WHERE peak_allocated_bytes > 0 AND _in_scope()
    WINDOW same AS (PARTITION BY process_id, device, part, CASE WHEN $per_step THEN step END)
    QUALIFY row_number() OVER (same ORDER BY peak_allocated_bytes DESC, peak_ns) = 1
)
SELECT
    host, rank, h.process_id, device, gpu_uuid, gpu_id, peak_allocated_bytes, peak_reserved_bytes, peak_ns, peak_seq, step,
    coalesce(if($spans = 'phases', part, NULL), s.phase) AS phase, if($spans = 'regions', part, NULL) AS region,
    op, file, line, site_id, module
FROM highest h
LEFT JOIN _sites s ON s.process_id = h.process_id AND site_id = peak_site_id
WHERE _within(peak_allocated_bytes, $min_bytes, $max_bytes)
ORDER BY CASE WHEN $limit IS NOT NULL THEN peak_allocated_bytes END DESC, rank, h.process_id, device, step, peak_ns
LIMIT $limit
