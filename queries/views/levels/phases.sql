-- One row per process, device, step and phase that allocated.
-- Other columns are as in steps.
CREATE TABLE phases AS
SELECT
    process_id, host, rank, device, gpu_id, gpu_uuid,
    _known(p.step) AS step,
    _phase_name(p.phase) AS phase,  -- forward, backward, optimizer or other
    _time(start_ns) AS start_ns,  -- its first allocation
    _time(end_ns) AS end_ns,
    peak_bytes AS peak_allocated_bytes,  -- the highest level that one of its allocations reached
    _time(peak_ns) AS peak_ns,
    peak_seq,
    nullif(peak_site_id, 0) AS peak_site_id,
    allocations,
    allocated_bytes
FROM (
    SELECT
        process_id, ordinal, step, phase,
        min(start_ns) AS start_ns,
        max(end_ns) AS end_ns,
        max(peak_bytes) AS peak_bytes,
        arg_max(peak_ns, (peak_bytes::HUGEINT << 63) - peak_seq) AS peak_ns,
        arg_max(peak_seq, (peak_bytes::HUGEINT << 63) - peak_seq) AS peak_seq,
        arg_max(peak_site_id, (peak_bytes::HUGEINT << 63) - peak_seq) AS peak_site_id,
        sum(events) AS allocations,
        sum(bytes) AS allocated_bytes
    FROM _summary_phases
    WHERE phase >= 0
    GROUP BY ALL
) p
LEFT JOIN _devices USING (process_id, ordinal)
ORDER BY process_id, ordinal, p.step, p.start_ns
