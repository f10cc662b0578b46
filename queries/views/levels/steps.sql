-- One row per process, device and step whose events are in the trace.
-- Other columns are as in timeline.
CREATE TABLE steps AS
WITH totals AS (
    SELECT
        process_id, ordinal, step,
        min(start_ns) AS start_ns,
        max(end_ns) AS end_ns,
        max(peak_bytes) AS highest,
        min(min_bytes) AS min_bytes,
        arg_max(end_bytes, end_seq) AS end_bytes,
        max(peak_reserved) AS peak_reserved,
        sum(if(phase >= 0, events, 0)) AS allocations,
        sum(if(phase >= 0, bytes, 0)) AS allocated_bytes
    FROM _summary_phases
    GROUP BY ALL
),
reached AS (
    SELECT
        process_id, ordinal, step, peak_bytes AS highest,
        min(peak_seq) AS peak_seq,
        min(peak_ns) AS peak_ns,
        arg_min(if(phase >= 0, peak_site_id, 0), peak_seq) AS peak_site_id
    FROM _summary_phases
    GROUP BY ALL
)
SELECT
    process_id, host, rank, device, gpu_id, gpu_uuid,
    _known(totals.step) AS step,  -- counts finished optimizer steps from 0
    _time(start_ns) AS start_ns,  -- its first event on the device
    _time(end_ns) AS end_ns,
    highest AS peak_allocated_bytes,
    _time(peak_ns) AS peak_ns,
    peak_seq,
    nullif(peak_site_id, 0) AS peak_site_id,
    min_bytes AS min_allocated_bytes,
    end_bytes AS end_allocated_bytes,
    _known(peak_reserved) AS peak_reserved_bytes,
    allocations,  -- how many blocks were allocated
    allocated_bytes  -- their total size, freed or not
FROM totals
LEFT JOIN reached USING (process_id, ordinal, step, highest)
LEFT JOIN _devices USING (process_id, ordinal)
ORDER BY process_id, ordinal, totals.step
