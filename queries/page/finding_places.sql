-- The GPU, host or device that best shows each finding: the fullest of those that match its ranks and its device.
SELECT DISTINCT ON (finding) finding, place
FROM findings f
JOIN _page_members m ON len(f.ranks) = 0 OR list_contains(f.ranks, m.rank)
JOIN _page_places USING (place)
WHERE if(on_host, kind = 'host', kind <> 'host' AND m.device = f.device)
ORDER BY finding, kind <> 'gpu', peak_bytes DESC NULLS LAST, number
