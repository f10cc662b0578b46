-- The series of events to read.
SELECT process_id, ordinal, from_ns, to_ns, width_ns
FROM _page_members
JOIN ranges USING (place)
SEMI JOIN _peaks USING (process_id, ordinal)
WHERE kind <> 'host'
ORDER BY ALL
