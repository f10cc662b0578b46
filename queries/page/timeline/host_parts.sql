-- Each process's share of its host's RAM at the chosen times.
SELECT place, m.process_id, bucket, unnest(['tensors', 'pinned', 'shared', 'other']) AS part, unnest(l.parts) AS bytes
FROM (SELECT * FROM instants JOIN _page_members USING (place)) m
ASOF JOIN _host_levels l ON l.process_id = m.process_id AND m.position >= l.ts_ns
