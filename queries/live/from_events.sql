-- Rows like schema.SUMMARY for processes that have no summary file: those of older traces, bundles and imports.
WITH levels AS (
    SELECT process_id, list({
        'device': ordinal, 'allocated_bytes': end_bytes, 'reserved_bytes': end_reserved, 'peak_bytes': peak_bytes
    }) AS devices
    FROM _peaks
    GROUP BY ALL
),
held AS (
    SELECT process_id, list({'device': ordinal, 'site_id': site_id, 'category': label, 'bytes': bytes}) AS holders
    FROM (
        SELECT process_id, ordinal, site_id, label, sum(bytes)::BIGINT AS bytes
        FROM _moment_blocks
        WHERE moment = 'end' AND NOT deferred
        GROUP BY ALL
    )
    GROUP BY ALL
),
last_windows AS (
    SELECT process_id, max(step) AS step, list(struct_pack(device, ts_ns, step, at_step, floor_bytes, live_bytes)) AS windows
    FROM (FROM _raw_windows QUALIFY row_number() OVER (PARTITION BY process_id, device, at_step ORDER BY window_id DESC) <= $windows)
    GROUP BY ALL
),
last_gpus AS (
    SELECT process_id, list(struct_pack(gpu_uuid, ts_ns, total_bytes, used_bytes, driver_bytes)) AS gpus
    FROM (SELECT DISTINCT ON (process_id, gpu_uuid) * FROM _raw_gpu_samples WHERE pid IS NULL ORDER BY ts_ns DESC)
    GROUP BY ALL
),
last_hosts AS (
    SELECT process_id, arg_max(coalesce(pss_bytes, rss_bytes), ts_ns) AS host_bytes
    FROM _raw_host_samples
    WHERE role = 'self'
    GROUP BY ALL
),
last_limits AS (SELECT process_id, arg_max(l, ts_ns) AS host_limits FROM _raw_host_limits l GROUP BY ALL),
last_steps AS (SELECT process_id, max(step) AS step FROM _raw_heartbeats GROUP BY ALL)
SELECT
    process_id, last_seen_ns AS ts_ns, _known(greatest(s.step, w.step)) AS step,
    devices, holders, windows, gpus, host_bytes, host_limits
FROM _processes
LEFT JOIN levels USING (process_id)
LEFT JOIN held USING (process_id)
LEFT JOIN last_windows w USING (process_id)
LEFT JOIN last_gpus USING (process_id)
LEFT JOIN last_hosts USING (process_id)
LEFT JOIN last_limits USING (process_id)
LEFT JOIN last_steps s USING (process_id)
