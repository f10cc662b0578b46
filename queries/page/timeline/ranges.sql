-- The range and the width of a bucket for each place. A whole run gets a margin, which shows the final level.
WITH chosen AS (
    SELECT
        place, kind,
        coalesce($start_ns::BIGINT, if($skip_startup, training_ns, NULL), from_ns) AS first_ns,
        coalesce($end_ns::BIGINT, to_ns + (to_ns - first_ns) * 2 // $points + 2) AS last_ns
    FROM _page_places p
    WHERE list_contains($places, place) AND p.from_ns IS NOT NULL
)
SELECT place, kind, first_ns AS from_ns, last_ns AS to_ns, greatest(last_ns - first_ns, 0) // $points + 1 AS width_ns
FROM chosen
