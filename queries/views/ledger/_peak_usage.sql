-- What each process held on each GPU at that GPU's peak. This needs no NVML sample. For a GPU that has only CUDA
-- contexts, the time is when the last of them was created.
CREATE TABLE _peak_usage AS
WITH instants AS (
    SELECT gpu_id, coalesce(min(peak_ns), max(call_ns)) AS ts_ns
    FROM (
        SELECT gpu_id, ts_ns AS peak_ns FROM _gpu_peak_times
        UNION ALL BY NAME
        SELECT gpu_id, ts_ns AS call_ns FROM _driver_totals LEFT JOIN _devices USING (process_id, ordinal)
    )
    GROUP BY gpu_id
),
present AS (
    SELECT gpu_id, process_id, rank, device, ordinal, instants.ts_ns, reserved_at_peak,
        i.process_id IS NOT NULL AS allocates
    FROM instants
    JOIN _devices USING (gpu_id)
    LEFT JOIN _process_ends USING (process_id)
    LEFT JOIN _gpu_peak_times i USING (gpu_id, process_id, ordinal)
    LEFT JOIN (SELECT process_id, ordinal, peak_seq AS seq, reserved_at_peak FROM _peaks)
        USING (process_id, ordinal, seq)
    WHERE allocates OR instants.ts_ns <= ended_ns
)
SELECT
    p.* EXCLUDE (reserved_at_peak),
    if(reserved_at_peak IS NULL, if(l.ts_ns IS NULL, 0, reserved), _known(reserved_at_peak)) AS reserved_bytes,
    coalesce(has_context, false) OR reserved_bytes IS DISTINCT FROM 0 AS has_context,
    context_bytes,
    context_estimated,
    library_bytes,
    library_estimated
FROM present p
ASOF LEFT JOIN _allocator_totals l ON l.process_id = p.process_id AND l.ordinal = p.ordinal AND p.ts_ns >= l.ts_ns
ASOF LEFT JOIN _driver_totals d ON d.process_id = p.process_id AND d.ordinal = p.ordinal AND p.ts_ns >= d.ts_ns
WHERE allocates OR d.ts_ns IS NOT NULL
