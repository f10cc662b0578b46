-- The $most largest allocations in each listing (a place at a point in time). The others get a row per category,
-- marked `is_rest`. Ranks that hold the same thing at the same time share a row too.
--
-- Where modules repeat, the listing is given again with them folded. Such a row has the stack that holds the most.
WITH by_stack AS MATERIALIZED (
    SELECT
        listing, stack_id, category, phase, left(op, 200) AS op, left(module, 300) AS module,
        left(pattern, 300) AS pattern, left(region, 200) AS region, right(file, 300) AS file, line,
        right(library_file, 300) AS library_file, library_line,
        list(DISTINCT rank) AS ranks, sum(bytes) AS bytes, count(*) AS blocks
    FROM _live_and_deferred_blocks
    JOIN listings USING (moment_id)
    LEFT JOIN (SELECT process_id, module, pattern FROM _modules) USING (process_id, module)
    WHERE NOT deferred
    GROUP BY ALL
),
held AS (
    SELECT * EXCLUDE (pattern) REPLACE (list_sort(list_distinct(ranks)) AS ranks), false AS is_folded FROM by_stack
    UNION ALL BY NAME
    SELECT
        listing, category, phase, op, pattern AS module, region, file, line, library_file, library_line,
        first(stack_id ORDER BY bytes DESC, stack_id) AS stack_id,
        list_sort(list_distinct(flatten(list(ranks)))) AS ranks, sum(bytes) AS bytes, sum(blocks) AS blocks,
        true AS is_folded
    FROM by_stack
    WHERE $folds AND listing IN (SELECT listing FROM by_stack WHERE pattern <> module)
    GROUP BY listing, category, phase, op, pattern, region, file, line, library_file, library_line
),
ranked AS (
    SELECT *, row_number() OVER largest AS position
    FROM held
    WINDOW largest AS (
        PARTITION BY listing, is_folded ORDER BY bytes DESC, module, file, line, op, stack_id, category, phase
    )
)
SELECT *, false AS is_rest FROM ranked WHERE position <= $most
UNION ALL BY NAME
SELECT listing, is_folded, category, sum(bytes) AS bytes, sum(blocks) AS blocks, $most + 1 AS position, true AS is_rest
FROM ranked
WHERE position > $most
GROUP BY listing, is_folded, category
ORDER BY listing, position, bytes DESC
