-- What each process has allocated on the selected devices at the selected moments, and how much of it was selected.
WITH held AS (
    {held}
),
selected AS (
    SELECT process_id, device, sum(bytes) AS selected_bytes FROM held GROUP BY ALL
)
SELECT
    process_id, host, rank, device, gpu_id, gpu_uuid, ts_ns, allocated_bytes, exact,
    coalesce(selected_bytes, 0) AS selected_bytes
FROM moments
LEFT JOIN selected USING (process_id, device)
WHERE true
    {parts/moment}
    {parts/where}
ORDER BY rank, process_id, device
