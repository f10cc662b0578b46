-- The range and the width of a bucket for each place. A whole run gets a margin, which shows the final level.
WITH ranges AS (
    SELECT
        place, kind,
        coalesce($start_ns::BIGINT, from_ns) AS from_ns,
        coalesce($end_ns::BIGINT, to_ns + (to_ns - from_ns) * 2 // $points + 2) AS to_ns
    FROM _page_places p
    WHERE list_contains($places, place) AND p.from_ns IS NOT NULL
)
SELECT *, greatest(to_ns - from_ns, 0) // $points + 1 AS width_ns
FROM ranges
