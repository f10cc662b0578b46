-- What the selected blocks are for, on each selected device.
WITH held AS (
    {parts/held_by_site}
)
SELECT gpu_id, category, sum(bytes) AS bytes FROM held GROUP BY ALL ORDER BY bytes DESC, category
