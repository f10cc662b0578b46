-- The checkpoint `events` with its largest blocks as they are, and the rest merged by site and category.
-- Segments go, since merged blocks have no address.
WITH ranked AS (
    SELECT *, kind = _kind('checkpoint') OR row_number() OVER (ORDER BY bytes DESC, allocation_id) <= $kept AS whole
    FROM events
    WHERE kind IN (_kind('checkpoint'), _kind('live_block'))
)
SELECT * EXCLUDE (whole) FROM ranked WHERE whole
UNION ALL BY NAME
SELECT
    site_id,
    category,
    sum(bytes)::BIGINT AS bytes,
    -1 AS requested_bytes,
    -1 AS address,
    0 AS owner_id,
    min(COLUMNS(* EXCLUDE (site_id, category, bytes, requested_bytes, address, owner_id, whole)))
FROM ranked
WHERE NOT whole
GROUP BY site_id, category
ORDER BY kind, allocation_id
