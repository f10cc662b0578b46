-- What each process has allocated on the selected devices at the selected moments, and how much of it is selected.
WITH selected AS (
    SELECT process_id, device, sum(bytes) AS selected_bytes, count(*) AS selected_blocks
    FROM _live_blocks
    WHERE _at_moment() AND _selected_block()
    GROUP BY ALL
)
SELECT
    process_id, host, rank, device, gpu_id, gpu_uuid, ts_ns, allocated_bytes, exact,
    coalesce(selected_bytes, 0) AS selected_bytes, coalesce(selected_blocks, 0) AS selected_blocks
FROM moments
LEFT JOIN selected USING (process_id, device)
WHERE _at_moment()
    AND _among(_device_key(gpu_id, device), $device_keys)
ORDER BY rank, process_id, device
