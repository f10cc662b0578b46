-- The lines that hold most at the highest peak of any process: on a GPU, if the job used one.
WITH highest AS (
    SELECT process_id, device
    FROM peaks
    ORDER BY gpu_id IS NULL OR peak_allocated_bytes = 0, peak_allocated_bytes DESC, process_id, device
    LIMIT 1
)
SELECT rank, device, sum(bytes) AS bytes, sum(blocks) AS blocks, category, op, file || ':' || line AS place
FROM site_holders
SEMI JOIN highest USING (process_id, device)
WHERE moment = 'peak'
GROUP BY ALL
ORDER BY bytes DESC, place, op, category
LIMIT 5
