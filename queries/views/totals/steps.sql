-- One row per process, device and step whose events are in the trace.
-- Other columns are as in timeline.
CREATE TABLE steps AS
WITH totals AS (
    SELECT
        process_id, ordinal,
        _known(step) AS step,  -- how many optimizer steps had finished, from 0
        _time(min(start_ns)) AS start_ns,  -- the time of the step's first event on the device
        _time(max(end_ns)) AS end_ns,  -- the time of its last event
        max(peak_bytes) AS peak_allocated_bytes,
        _time(arg_max(peak_ns, _highest_first(peak_bytes, peak_seq))) AS peak_ns,
        arg_max(peak_seq, _highest_first(peak_bytes, peak_seq)) AS peak_seq,
        nullif(arg_max(if(phase >= 0, peak_site_id, 0), _highest_first(peak_bytes, peak_seq)), 0) AS peak_site_id,
        min(min_bytes) AS min_allocated_bytes,
        arg_max(end_bytes, end_seq) AS end_allocated_bytes,
        _known(max(peak_reserved)) AS peak_reserved_bytes,
        sum(if(phase >= 0, events, 0)) AS allocations,  -- how many blocks were allocated
        sum(if(phase >= 0, bytes, 0)) AS allocated_bytes  -- the total size of those blocks, freed or not
    FROM _summary_phases
    GROUP BY ALL
)
SELECT process_id, host, rank, device, gpu_id, gpu_uuid, totals.* EXCLUDE (process_id, ordinal)
FROM totals
LEFT JOIN _devices USING (process_id, ordinal)
ORDER BY process_id, ordinal, step NULLS FIRST
