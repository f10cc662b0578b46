-- Each GPU's memory breakdown, and each host's RAM at its peak. What ranks hold on the wrong GPU is a part of its own.
-- A bar cannot show what is unmapped, so that is subtracted from the tensors.
WITH of_gpus AS (
    SELECT
        'gpu-' || gpu_id AS place, CASE WHEN stray THEN 'stray' WHEN part = 'unmapped' THEN 'tensors' ELSE part END AS part,
        bytes, estimated, source, b.rank, ts_ns
    FROM gpu_breakdown b
    LEFT JOIN (SELECT process_id, gpu_id, stray FROM devices) USING (process_id, gpu_id)
),
of_hosts AS (
    SELECT
        place,
        unnest(['tensors', 'pinned', 'shared', 'other']) AS part,
        unnest([tensors, pinned, shared, bytes - tensors - pinned - shared]) AS bytes,
        false, 'host', rank, peak_ns
    FROM (SELECT * FROM _page_members JOIN _page_places USING (place) WHERE kind = 'host') m
    ASOF JOIN _host_levels l ON l.process_id = m.process_id AND m.peak_ns >= l.ts_ns
)
SELECT
    place, part, source, sum(bytes) AS bytes, bool_or(estimated AND bytes <> 0) AS estimated,
    list_sort(list_distinct(list(rank))) AS ranks, max(ts_ns) AS ts_ns
FROM (SELECT * FROM of_gpus UNION ALL SELECT * FROM of_hosts)
GROUP BY place, part, source
HAVING sum(bytes) <> 0
