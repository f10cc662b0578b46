-- In a run without its events: devices whose windows show a higher peak than their checkpoint of it, and GPUs whose
-- peak is that of several processes together.
WITH kept AS (
    SELECT process_id, ordinal, max(peak_bytes) AS kept_bytes
    FROM _summary_intervals
    SEMI JOIN (SELECT file_id FROM _summary_extents WHERE source = 'peak') USING (file_id)
    GROUP BY ALL
)
SELECT process_id, ordinal
FROM _peaks
LEFT JOIN kept USING (process_id, ordinal)
QUALIFY peak_bytes > coalesce(kept_bytes, 0) OR count(gpu_id) OVER (PARTITION BY gpu_id) > 1
