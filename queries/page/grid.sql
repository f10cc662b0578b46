-- The most that each process held on each GPU of its host. A GPU that no process uses has a row with no process.
WITH outside AS (
    SELECT process_id, ordinal, max(context_bytes) AS context_bytes, max(library_bytes) AS library_bytes
    FROM _driver_levels
    GROUP BY ALL
)
SELECT
    g.host,
    if(g.gpu_uuid IS NULL OR g.host IS NULL, coalesce(m.device, names[1]), 'GPU ' || coalesce(gpu_index::VARCHAR, g.gpu_uuid[5:8])) AS gpu,
    place, m.process_id, member, stray, peak_bytes AS tensor_bytes, context_bytes,
    list_sum([coalesce(peak_reserved, peak_bytes), context_bytes, library_bytes]) AS bytes
FROM gpus g
LEFT JOIN _page_members m ON place = 'gpu-' || g.gpu_id
LEFT JOIN (SELECT process_id, ordinal, peak_bytes, peak_reserved FROM _peaks) USING (process_id, ordinal)
LEFT JOIN outside USING (process_id, ordinal)
WHERE g.gpu_uuid IS NOT NULL OR m.process_id IS NOT NULL  -- a GPU with no UUID may be a duplicate of another
ORDER BY gpu_index, length(gpu), g.gpu_id, m.process_id
