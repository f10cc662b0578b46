-- Each GPU's peak, and its ledger by part.
WITH parts AS (
    SELECT
        gpu_id,
        sum(bytes) FILTER (part = 'tensors') AS tensors_bytes,
        sum(bytes) FILTER (part = 'cache') AS cache_bytes,
        sum(bytes) FILTER (part = 'context') AS context_bytes,
        sum(bytes) FILTER (part = 'libraries') AS libraries_bytes,
        sum(bytes) FILTER (part = 'unmapped') AS unmapped_bytes,
        sum(bytes) FILTER (part = 'foreign') AS foreign_bytes,
        sum(bytes) FILTER (part = 'unattributed') AS unattributed_bytes,
        bool_or(estimated) AS estimated
    FROM gpu_breakdown
    GROUP BY gpu_id
)
SELECT
    gpus.host,
    coalesce('GPU ' || gpus.gpu_index, gpus.names[1]) AS gpu,
    gpus.ranks,
    gpu_peaks.allocated_bytes AS peak_bytes,
    parts.* EXCLUDE (gpu_id)
FROM gpu_peaks
JOIN gpus USING (gpu_id)
LEFT JOIN parts USING (gpu_id)
ORDER BY peak_bytes DESC, gpu_id
