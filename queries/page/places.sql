-- The fields of a Place (web/parts/places.py), in the order of the page's menu.
SELECT
    * REPLACE (coalesce(ranks, []) AS ranks), place AS key,
    place IN (SELECT place FROM _page_members WHERE stray) AS has_stray,
    kind <> 'host' AND place IN (SELECT place FROM ooms JOIN _page_members USING (process_id, device)) AS has_oom,
    -- The fullest of each kind come first, and one of each other kind for every eight GPUs.
    (row_number() OVER (PARTITION BY kind ORDER BY coalesce(peak_bytes, 0) DESC, number) - 1) * if(kind = 'gpu', 1, 8) * 4
        + list_position(['gpu', 'cpu', 'host', 'pinned'], kind) AS importance,
    training_ns IS NOT NULL AS has_slow_startup,
    from_ns IS NOT NULL OR NOT $imported AS has_history,
    coalesce(from_ns <> 0, false) AS has_clock,
    if(has_clock, least(min(nullif(from_ns, 0)) OVER (), $started_ns::BIGINT), 0) AS origin
FROM _page_places
ORDER BY list_position(['gpu', 'host', 'cpu', 'pinned'], kind), number
