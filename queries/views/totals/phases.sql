-- One row per process, device, step and phase that allocated.
-- Other columns are as in steps.
CREATE TABLE phases AS
WITH totals AS (
    SELECT
        process_id, ordinal,
        _known(step) AS step,
        _phase_name(phase) AS phase,  -- forward, backward, optimizer or other
        _time(min(start_ns)) AS start_ns,  -- the time of the phase's first allocation
        _time(max(end_ns)) AS end_ns,  -- the time of its last allocation
        max(peak_bytes) AS peak_allocated_bytes,  -- the highest total that one of its allocations reached
        _time(arg_max(peak_ns, _highest_first(peak_bytes, peak_seq))) AS peak_ns,
        arg_max(peak_seq, _highest_first(peak_bytes, peak_seq)) AS peak_seq,
        nullif(arg_max(peak_site_id, _highest_first(peak_bytes, peak_seq)), 0) AS peak_site_id,
        sum(events) AS allocations,
        sum(bytes) AS allocated_bytes
    FROM _summary_phases p
    WHERE p.phase >= 0
    GROUP BY ALL
)
SELECT process_id, host, rank, device, gpu_id, gpu_uuid, totals.* EXCLUDE (process_id, ordinal)
FROM totals
LEFT JOIN _devices USING (process_id, ordinal)
ORDER BY process_id, ordinal, step NULLS FIRST, start_ns NULLS FIRST
