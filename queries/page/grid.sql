-- For each host, its GPUs and the most that each process held on each. The hosts with memory on the wrong GPU are
-- shown first, up to $most processes in all.
WITH outside AS (
    SELECT process_id, ordinal, max(context_bytes) AS context_bytes, max(library_bytes) AS library_bytes
    FROM _driver_totals
    GROUP BY ALL
),
cells AS (
    SELECT
        g.host, g.gpu_id, gpu_index, place, m.process_id, member, stray, peak_bytes AS tensor_bytes, context_bytes,
        if(g.gpu_uuid IS NULL OR g.host IS NULL, coalesce(m.device, names[1]), 'GPU ' || coalesce(gpu_index::VARCHAR, g.gpu_uuid[5:8])) AS gpu,
        list_sum([coalesce(peak_reserved, peak_bytes), context_bytes, library_bytes])::BIGINT AS bytes
    FROM gpus g
    LEFT JOIN _page_members m ON place = 'gpu-' || g.gpu_id
    LEFT JOIN (SELECT process_id, ordinal, peak_bytes, peak_reserved FROM _peaks) USING (process_id, ordinal)
    LEFT JOIN outside USING (process_id, ordinal)
    WHERE g.gpu_uuid IS NOT NULL OR m.process_id IS NOT NULL  -- a GPU with no UUID may be a duplicate of another
)
SELECT
    host, list(gpu ORDER BY gpu_index, length(gpu), gpu_id, process_id) AS gpus,
    list(cells ORDER BY process_id, gpu_id) FILTER (process_id IS NOT NULL) AS cells,
    count(DISTINCT process_id) AS processes, bool_or(stray) AS has_stray, max(bytes) AS largest_bytes,
    sum(processes) OVER (ORDER BY count(*) FILTER (stray) DESC, min(process_id)) <= $most AS is_shown
FROM cells
GROUP BY host
HAVING processes > 0
ORDER BY min(process_id)
