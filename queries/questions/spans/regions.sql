-- The highest point that an allocation inside each selected region reached, in each step. This reads every event.
WITH marked AS (
    SELECT part, process_id, site_id
    FROM (SELECT unnest($region) AS part), LATERAL (FROM _sites_during([part]))
    JOIN (SELECT process_id, site_id, phase FROM _sites) USING (process_id, site_id)
    WHERE true
        AND list_contains($phase, phase)
),
highest AS (
    SELECT
        process_id, _device_name(device) AS device, nullif(step, -1) AS step, part, max(ts_ns) AS end_ns,
        max(allocated) AS peak_allocated_bytes, nullif(max(reserved), -1) AS peak_reserved_bytes,
        arg_max(ts_ns, (allocated, -seq)) AS peak_ns, arg_max(seq, (allocated, -seq)) AS peak_seq,
        arg_max(site_id, (allocated, -seq)) AS peak_site_id
    FROM _events
    JOIN marked USING (process_id, site_id)
    WHERE kind = 0
        {parts/who}
        {parts/steps}
        AND ts_ns >= $since_ns
        AND ts_ns <= $until_ns
    GROUP BY ALL
)
SELECT highest.*, host, rank, gpu_id, gpu_uuid FROM highest JOIN devices USING (process_id, device)
