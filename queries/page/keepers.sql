-- The censuses that a place offers, each with its $most largest rows. Processes take their censuses
-- at different times, so they are never added up: the few that hold the most each have their own.
WITH members AS (
    SELECT place, process_id, device, member
    FROM _page_members
    JOIN _census_choices USING (process_id, device)
    WHERE choice = 'usual' AND place IN (SELECT unnest($places))
    QUALIFY row_number() OVER (PARTITION BY place ORDER BY is_fatal DESC, census_bytes DESC, process_id, device) <= $processes
),
offered AS (
    SELECT
        place, process_id, device, member, census_id, reason, step, complete, is_fatal, census_bytes,
        list(choice) AS choices
    FROM members
    JOIN _census_choices USING (process_id, device)
    GROUP BY ALL
),
folded AS (
    SELECT process_id, device, census_id, path, via, category, file, line, sum(bytes)::BIGINT AS bytes,
        sum(blocks)::BIGINT AS blocks
    FROM keepers
    SEMI JOIN offered USING (process_id, device, census_id)
    GROUP BY ALL
),
ranked AS (
    SELECT *, row_number() OVER (
        PARTITION BY process_id, device, census_id ORDER BY bytes DESC, path, via, category, file, line
    ) AS turn
    FROM folded
),
listed AS (
    SELECT
        process_id, device, census_id,
        list({path: path, via: via, category: category, file: file, line: line, bytes: bytes, blocks: blocks} ORDER BY turn)
            AS kept
    FROM ranked
    WHERE turn <= $most
    GROUP BY ALL
)
SELECT *
FROM offered
LEFT JOIN listed USING (process_id, device, census_id)
ORDER BY place, is_fatal DESC, list_contains(choices, 'usual') DESC, census_bytes DESC, process_id, device, census_id
