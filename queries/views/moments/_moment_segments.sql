-- The allocator's segments at a moment: those of the last checkpoint, with the changes since.
-- An expandable segment is mapped and unmapped in any pieces, so its ranges are found by sweeping the addresses.
-- Computed again for the points in time that Database.at chooses.
CREATE TABLE _moment_segments AS
WITH changes AS (
    SELECT moment_id, address, bytes, stream, pool, _is_mapping(kind) AS expandable,
        if(kind IN (_kind('segment_free'), _kind('segment_unmap')), -1, 1) AS sign
    FROM _summary_segment_events e
    JOIN _moments USING (file_id, ordinal)
    WHERE moment IN ('oom', 'end', 'instant') AND e.seq <= cut_seq AND e.ts_ns <= cut_ns
),
edges AS (
    SELECT moment_id, stream, pool, edge, sum(change) AS change
    FROM (
        SELECT *, unnest([address, address + bytes]) AS edge, unnest([sign, -sign]) AS change
        FROM changes
        WHERE expandable
    )
    GROUP BY ALL
    HAVING sum(change) <> 0
),
ranges AS (
    SELECT *, sum(change) OVER upwards > 0 AS mapped, lead(edge) OVER upwards - edge AS bytes
    FROM edges
    WINDOW upwards AS (PARTITION BY moment_id, stream, pool ORDER BY edge)
)
SELECT moment_id, edge AS address, bytes, stream, pool, true AS expandable FROM ranges WHERE mapped
UNION ALL
SELECT moment_id, address, bytes, stream, pool, false
FROM changes
WHERE NOT expandable
GROUP BY ALL
HAVING sum(sign) > 0
