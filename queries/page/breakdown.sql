-- The parts of each GPU's memory, of each host's RAM at its peak and, if there is no GPU, each process's CPU tensors.
-- What ranks hold on the wrong GPU is a part of its own. A bar cannot show what is unmapped, so that is subtracted
-- from the tensors.
WITH amounts AS (
    SELECT
        'gpu-' || gpu_id AS place, CASE WHEN stray THEN 'stray' WHEN part = 'unmapped' THEN 'tensors' ELSE part END AS part,
        bytes, estimated, source, b.rank, ts_ns
    FROM gpu_breakdown b
    LEFT JOIN (SELECT process_id, gpu_id, stray FROM devices) USING (process_id, gpu_id)
    UNION ALL
    SELECT place, unnest(['tensors', 'pinned', 'shared', 'other']), unnest(l.parts), false, 'host', rank, peak_ns
    FROM (SELECT * FROM _page_members JOIN _page_places USING (place) WHERE kind = 'host') m
    ASOF JOIN _host_levels l ON l.process_id = m.process_id AND m.peak_ns >= l.ts_ns
    UNION ALL
    SELECT place, 'tensors', peak_bytes, false, 'peak', NULL, NULL
    FROM _page_places
    WHERE kind = 'cpu' AND 'gpu' NOT IN (SELECT kind FROM _page_places)
),
parts AS (
    SELECT
        place, part, source, sum(bytes)::BIGINT AS bytes, bool_or(estimated AND bytes <> 0) AS estimated,
        list_sort(list_distinct(list(rank))) AS ranks, max(ts_ns) AS ts_ns
    FROM amounts
    GROUP BY place, part, source
    HAVING sum(bytes) <> 0
)
SELECT
    place, kind, limit_bytes, min(source) AS source, max(ts_ns) AS ts_ns, sum(bytes) AS total_bytes,
    sum(greatest(bytes, 0)) AS drawn_bytes,  -- the remainder can be negative, and that cannot be drawn
    list(parts ORDER BY list_position($part_order, part)) AS parts
FROM parts
JOIN _page_places USING (place)
GROUP BY place, kind, limit_bytes, number
ORDER BY kind, number
