-- What one test allocated on each device: at its peak, and still live at its end. A library's workspace is made once
-- for the process, by whichever test comes first, so it does not count.
WITH made AS (
    SELECT
        process_id, device, moment,
        sum(bytes) FILTER (site_id IS NOT NULL AND category <> 'workspace') AS bytes
    FROM holders
    WHERE moment IN ('peak', 'end')
    GROUP BY ALL
)
SELECT
    pid, device, device LIKE 'cuda%' AS is_gpu,
    coalesce(max(bytes) FILTER (moment = 'peak'), 0) AS peak_bytes,
    coalesce(max(bytes) FILTER (moment = 'end'), 0) AS left_bytes
FROM made
JOIN _processes USING (process_id)
GROUP BY ALL
HAVING peak_bytes + left_bytes > 0
ORDER BY peak_bytes DESC
