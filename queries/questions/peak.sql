-- The most that each process had allocated on each device: in the whole run, or in some steps, phases or regions.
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
WITH marked AS (
    SELECT part, process_id, site_id
    FROM (SELECT unnest($region::VARCHAR[]) AS part), LATERAL (FROM _sites_during([part]))
    JOIN (SELECT process_id, site_id, phase FROM _sites) USING (process_id, site_id)
    WHERE _one_of(phase, $phase, NULL)
),
-- The highest point that an allocation inside each region reached, in each step. This reads every event.
in_regions AS (
    SELECT
        process_id, _device_name(device) AS device, _known(step) AS step, part,
        max(allocated) AS peak_allocated_bytes, _known(max(reserved)) AS peak_reserved_bytes,
        arg_max(ts_ns, (allocated, -seq)) AS peak_ns, arg_max(seq, (allocated, -seq)) AS peak_seq,
        arg_max(site_id, (allocated, -seq)) AS peak_site_id
    FROM _raw_events
    JOIN marked USING (process_id, site_id)
    WHERE $spans = 'regions' AND kind = _kind('alloc')
        AND _among(process_id, $process_ids)
        AND _in_steps(step, $steps, $min_step, $max_step)
        AND _within(ts_ns, $since_ns, $until_ns)
    GROUP BY ALL
),
spans AS (
    FROM _spans($spans, $steps, $min_step, $max_step, $since_ns, $until_ns)
    UNION ALL BY NAME
    SELECT * RENAME (phase AS part)
    FROM phases
    WHERE $spans = 'phases'
        AND _in_steps(step, $steps, $min_step, $max_step)
        AND _one_of(phase, $phase, NULL)
        AND _within(peak_ns, $since_ns, $until_ns)
    UNION ALL BY NAME
    SELECT in_regions.*, host, rank, gpu_id, gpu_uuid FROM in_regions JOIN _devices USING (process_id, device)
),
highest AS (
    SELECT * REPLACE (max(peak_reserved_bytes) OVER same AS peak_reserved_bytes)
    FROM spans
    WHERE peak_allocated_bytes > 0
        AND _among(process_id, $process_ids)
        AND _among(_place(gpu_id, device), $places)
    WINDOW same AS (PARTITION BY process_id, device, part, CASE WHEN $per_step THEN step END)
    QUALIFY row_number() OVER (same ORDER BY peak_allocated_bytes DESC, peak_ns) = 1
)
SELECT
    host, rank, highest.process_id, device, gpu_uuid, gpu_id, peak_allocated_bytes, peak_reserved_bytes,
    peak_ns, peak_seq, step, coalesce(CASE WHEN $region IS NULL THEN part END, phase) AS phase,
    CASE WHEN $region IS NOT NULL THEN part END AS region, op, file, line
FROM highest
LEFT JOIN (SELECT process_id, site_id, op, phase, file, line FROM _sites) AS sites
    ON sites.process_id = highest.process_id AND site_id = peak_site_id
WHERE _within(peak_allocated_bytes, $min_bytes, $max_bytes)
ORDER BY CASE WHEN $limit IS NOT NULL THEN peak_allocated_bytes END DESC,
    rank, highest.process_id, device, step, peak_ns
LIMIT $limit
