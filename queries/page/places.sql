SELECT
    *,
    place IN (SELECT place FROM _page_members WHERE stray) AS has_stray,
    kind <> 'host' AND place IN (SELECT place FROM ooms JOIN _page_members USING (process_id, device)) AS has_oom
FROM _page_places
ORDER BY list_position(['gpu', 'host', 'cpu', 'pinned'], kind), number
