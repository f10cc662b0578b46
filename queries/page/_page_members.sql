-- The processes that use each GPU, host or device, with their own name for it. `member` is a process's label.
CREATE TABLE _page_members AS
WITH members AS (
    SELECT if(gpu_id IS NULL, device || '-' || process_id, 'gpu-' || gpu_id) AS place, process_id, device, own, stray
    FROM devices
    WHERE used OR (process_id, device) IN (SELECT process_id, device FROM _peaks)
    UNION ALL
    SELECT place, process_id, 'cpu', false, false
    FROM _page_places h
    JOIN processes p ON p.host IS NOT DISTINCT FROM h.host
    WHERE kind = 'host'
)
SELECT
    place, process_id, rank, device, ordinal, own, coalesce(stray, false) AS stray,
    CASE
        WHEN rank IS NOT NULL THEN 'rank ' || rank
        WHEN role = 'loader_worker' THEN 'loader workers'
        ELSE role || ' ' || coalesce(pid, process_id)
    END AS member
FROM members
SEMI JOIN _page_places USING (place)
LEFT JOIN (SELECT process_id, device, ordinal FROM _devices) USING (process_id, device)
LEFT JOIN processes USING (process_id)
ORDER BY process_id, ordinal, place
