-- One instant in each process of some places. The process whose event it is knows it by number, since times can tie.
SELECT
    process_id,
    device,
    coalesce($ts_ns::BIGINT, peak_ns) AS ts_ns,
    if(process_id = coalesce($leader::INTEGER, process_id), $seq::BIGINT, NULL) AS seq
FROM _page_members
JOIN _page_places USING (place)
WHERE list_contains($places, place) AND ordinal IS NOT NULL
