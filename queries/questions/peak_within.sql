-- As peak.sql, within some steps, phases, regions or seconds.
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
)
FROM _highest(spans, $process_ids, $places, $per_step, $region)
WHERE _within(peak_allocated_bytes, $min_bytes, $max_bytes)
ORDER BY CASE WHEN $limit IS NOT NULL THEN peak_allocated_bytes END DESC, rank, process_id, device, step, peak_ns
LIMIT $limit
