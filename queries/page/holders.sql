-- The $most largest holders in each listing (a place at a moment). The others get a row per category,
-- marked `is_rest`. Ranks that hold the same thing at the same instant share a row too.
WITH held AS (
    SELECT
        listing, stack_id, category, phase,
        left(h.op, 200) AS op, left(h.module, 300) AS module, left(region, 200) AS region,
        right(h.file, 300) AS file, h.line, list_sort(list_distinct(list(rank))) AS ranks,
        sum(bytes) AS bytes, sum(blocks) AS blocks
    FROM site_holders h
    JOIN listings USING (moment_id)
    LEFT JOIN (SELECT process_id, site_id, stack_id, region FROM _sites) USING (process_id, site_id)
    GROUP BY ALL
),
ranked AS (
    SELECT *, row_number() OVER largest AS turn
    FROM held
    WINDOW largest AS (PARTITION BY listing ORDER BY bytes DESC, module, file, line, op, stack_id, category, phase)
)
SELECT *, false AS is_rest FROM ranked WHERE turn <= $most
UNION ALL BY NAME
SELECT listing, category, sum(bytes) AS bytes, sum(blocks) AS blocks, $most + 1 AS turn, true AS is_rest
FROM ranked
WHERE turn > $most
GROUP BY listing, category
ORDER BY listing, turn, bytes DESC
