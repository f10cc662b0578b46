-- The heap scan behind each finding that names a variable: the first that saw it from the finding's time on.
-- A finding with no time is about the peak.
SELECT DISTINCT ON (finding) finding, place, process_id, census_id
FROM findings f
JOIN _page_places USING (place)
JOIN _page_members m USING (place)
JOIN keepers k USING (process_id, device)
WHERE (len(f.ranks) = 0 OR list_contains(f.ranks, m.rank))
    AND (path = kept_by OR list_contains(string_split(kept_by, ', '), path))
    AND coalesce(k.ts_ns >= f.ts_ns, reason = 'peak')
ORDER BY finding, abs(k.ts_ns - coalesce(f.ts_ns, peak_ns)), process_id, census_id
