-- Where waste is sought on each device of a process that has usage facts: at the OOM that ended it, or else at its peak.
-- The trace shows what happened to blocks only until `end_ns`, since an exception frees them without reading them.
CREATE TABLE _waste_moments AS
WITH failures AS (
    SELECT moment_id, process_id, device, oom_id, o.seq, o.site_id, o.step, o.ts_ns, requested_bytes,
        o.allocated_bytes + coalesce(requested_bytes, 0) AS peak_bytes
    FROM ooms o
    JOIN _oom_outcomes USING (oom_id)
    JOIN (SELECT oom_id, moment_id FROM _moments) USING (oom_id)
    WHERE outcome <> 'survived'
),
highest AS (
    SELECT moment_id, process_id, device, p.peak_seq AS seq, b.site_id, b.allocated_step AS step, p.peak_bytes
    FROM _peaks p
    JOIN (SELECT moment_id, process_id, ordinal FROM _moments WHERE moment = 'peak') USING (process_id, ordinal)
    LEFT JOIN (SELECT moment_id, allocation_id AS peak_seq, site_id, allocated_step FROM _moment_blocks) b USING (moment_id, peak_seq)
    ANTI JOIN failures USING (process_id, device)
),
progress AS (
    SELECT process_id, max(last_ns) AS last_allocation_ns, max(last_step) AS last_step FROM site_stats GROUP BY ALL
),
first_uses AS (
    SELECT process_id, merged_id, min(first_ns) AS code_first_ns FROM site_stats JOIN _merged_sites USING (process_id, site_id) GROUP BY ALL
)
SELECT
    m.* EXCLUDE (ts_ns), d.rank, ordinal, gpu_id, last_step, code_first_ns, s.stack_id, s.op, s.phase, s.file, s.line,
    oom_id IS NOT NULL OR exit_state <> 'clean' AS is_cut_short,
    coalesce(m.ts_ns, if(exit_state = 'clean', _never(), last_allocation_ns)) AS end_ns
FROM (FROM failures UNION ALL BY NAME FROM highest) m
JOIN _devices d USING (process_id, device)
JOIN (SELECT process_id, exit_state FROM _processes) USING (process_id)
LEFT JOIN progress USING (process_id)
LEFT JOIN _sites s USING (process_id, site_id)
LEFT JOIN _merged_sites USING (process_id, site_id)
LEFT JOIN first_uses USING (process_id, merged_id)
WHERE process_id IN (FROM _observed_processes) AND device <> 'pinned'
