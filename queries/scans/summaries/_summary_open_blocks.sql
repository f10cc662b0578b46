-- The last row about each block that the allocator still holds when its event file ends.
-- In nearly every group of 64 ids all blocks are freed, so only the other groups are checked block by block.
WITH open_groups AS (
    SELECT file_id, allocation_id >> 6 AS id_group
    FROM event_rows
    WHERE _is_about_block(kind) AND kind <> _kind('label')
    GROUP BY ALL
    HAVING sum(CASE WHEN _is_release(kind) THEN -1 - allocation_id WHEN kind <> _kind('free_deferred')
        THEN 1 + allocation_id END) <> 0
),
candidates AS (
    SELECT *
    FROM event_rows
    SEMI JOIN open_groups ON event_rows.file_id = open_groups.file_id AND allocation_id >> 6 = id_group
    WHERE _is_about_block(kind)
),
latest AS (
    SELECT file_id, allocation_id, max(seq) AS seq
    FROM candidates
    GROUP BY ALL
    HAVING NOT bool_or(_is_release(kind))
)
SELECT * EXCLUDE (allocated, reserved)
FROM candidates
SEMI JOIN latest USING (file_id, allocation_id, seq)
