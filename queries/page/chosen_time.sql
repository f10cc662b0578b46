-- One point in time for each process of some places. In $process_id it is the event numbered $seq, since times can tie.
SELECT
    process_id,
    device,
    coalesce($ts_ns::BIGINT, peak_ns) AS ts_ns,
    if(process_id = coalesce($process_id::INTEGER, process_id), $seq::BIGINT, NULL) AS seq
FROM _page_members
JOIN _page_places USING (place)
WHERE list_contains($places, place) AND ordinal IS NOT NULL
