-- When the selected blocks together held the most, in each process and device.
SELECT
    process_id, device, arg_max_null(ts_ns, (level, -allocation_id)) AS ts_ns,
    arg_max(allocation_id, (level, -allocation_id)) AS seq, max(level) AS bytes
FROM _running_total()
WHERE bytes > 0
GROUP BY ALL
