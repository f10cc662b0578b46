-- The $most largest segments at one OOM, each with its used address ranges and the totals of all segments.
-- Small blocks that lie within one grain make one range, since each would be narrower than a pixel.
WITH shown AS (
    SELECT
        *, count(*) OVER () AS total_segments, sum(bytes) OVER () AS total_bytes, sum(free_bytes) OVER () AS total_free_bytes,
        greatest(total_bytes // ($most * 10), 1) AS grain
    FROM segments
    WHERE moment_id = $moment_id
    ORDER BY bytes DESC, address
    LIMIT $most
),
blocks AS (
    SELECT s.address AS segment, b.address - s.address AS start, b.bytes, if(deferred, 'deferred', category) AS category, file, line, grain
    FROM (SELECT * FROM _live_and_deferred_blocks WHERE moment_id = $moment_id) b
    ASOF JOIN shown s ON b.address >= s.address
    WHERE b.address < s.address + s.bytes
),
ranges AS (
    SELECT
        segment, min(start) AS start, max(start + bytes) AS stop, sum(bytes)::BIGINT AS bytes, count(*) AS blocks,
        arg_max(category, bytes) AS category, right(arg_max_null(file, bytes), 100) AS file, arg_max_null(line, bytes) AS line
    FROM blocks
    GROUP BY segment, blocks.start // grain, if(bytes >= grain, blocks.start, NULL)
)
SELECT shown.*, coalesce(used, []) AS used
FROM shown
LEFT JOIN (SELECT segment, list(ranges ORDER BY start) AS used FROM ranges GROUP BY segment) ON segment = address
ORDER BY shown.bytes DESC, address
