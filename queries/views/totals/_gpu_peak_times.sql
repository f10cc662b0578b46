-- Each GPU's peak, as a point in time in every process that allocates there. Only the process that set the peak has a
-- seq for it. Events at equal times are ordered by process, so later processes lag by 1 ns.
CREATE TABLE _gpu_peak_times AS
WITH joint AS (
    SELECT * FROM _shared_peaks
    UNION ALL
    SELECT gpu_id, process_id, peak_ns, peak_seq, peak_bytes
    FROM _peaks
    ANTI JOIN _shared_peaks USING (gpu_id)
    WHERE gpu_id IS NOT NULL
)
SELECT
    gpu_id, p.process_id,
    ordinal,
    ts_ns,
    if(p.process_id = joint.process_id, seq, NULL) AS seq,
    (p.process_id > joint.process_id)::INTEGER AS lag_ns,
    allocated_bytes AS joint_bytes,
    if(shares_gpu, bool_and(complete) OVER (PARTITION BY gpu_id), exact) AS exact
FROM joint
JOIN _peaks p USING (gpu_id)
LEFT JOIN _process_ends l ON l.process_id = p.process_id
QUALIFY p.process_id = joint.process_id OR ts_ns - lag_ns < ended_ns
