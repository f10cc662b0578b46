-- Each selected GPU at its peak, with its memory outside tensors and the contexts that came only afterwards.
WITH made AS (
    SELECT gpu_id, process_id, min(_time(ts_ns)) AS created_ns, max(context_bytes) AS bytes
    FROM _driver_totals
    JOIN _devices USING (process_id, ordinal)
    WHERE has_context
    GROUP BY ALL
),
later AS (
    SELECT gpu_id, count(*) AS later_contexts, if(count(bytes) = count(*), sum(bytes), NULL) AS later_context_bytes
    FROM made
    JOIN gpu_peaks USING (gpu_id)
    WHERE created_ns > ts_ns
    GROUP BY gpu_id
)
SELECT * FROM gpu_peaks LEFT JOIN later USING (gpu_id) WHERE _among(_device_key(gpu_id, NULL), $device_keys)
ORDER BY gpu_id
