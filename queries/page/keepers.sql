-- The heap scans that the page offers for each place, each with its $most largest rows. Processes are scanned at
-- different times, so their rows are never added up: the few processes that hold the most each get their own list.
-- `linked` has the scans that findings rest on, which are offered too.
WITH members AS (
    SELECT place, process_id, device
    FROM _page_members
    JOIN _chosen_heap_scans USING (process_id, device)
    WHERE choice = 'usual' AND place IN (SELECT unnest($places))
    QUALIFY row_number() OVER (PARTITION BY place ORDER BY is_fatal DESC, census_bytes DESC, process_id, device) <= $processes
),
wanted AS (
    SELECT place, process_id, census_id, choice FROM members JOIN _chosen_heap_scans USING (process_id, device)
    UNION ALL
    SELECT place, process_id, census_id, 'finding' FROM linked WHERE list_contains($places, place)
),
offered AS (
    SELECT
        place, process_id, device, member, census_id, ts_ns, reason, step, complete, is_fatal, census_bytes,
        list(choice) AS choices
    FROM wanted
    JOIN _page_members USING (place, process_id)
    JOIN _heap_scans USING (process_id, device, census_id)
    GROUP BY ALL
),
kept AS (
    SELECT
        process_id, device, census_id, path, via, category, file, line,
        sum(bytes)::BIGINT AS bytes, sum(blocks)::BIGINT AS blocks
    FROM keepers
    SEMI JOIN offered USING (process_id, device, census_id)
    GROUP BY ALL
),
lists AS (
    SELECT process_id, device, census_id, list(kept ORDER BY bytes DESC, path, via, category, file, line) AS rows
    FROM kept
    GROUP BY ALL
)
SELECT * REPLACE (coalesce(rows[:$most], []) AS rows)
FROM offered
LEFT JOIN lists USING (process_id, device, census_id)
ORDER BY place, is_fatal DESC, list_contains(choices, 'usual') DESC, census_bytes DESC, process_id, device, census_id
