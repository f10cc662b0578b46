-- The $most largest segments at one OOM, each with its used address ranges and the totals of all segments. Adjacent
-- blocks of one category are one range, and so is whatever lies within a grain, which would be less than a pixel.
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
    FROM (SELECT * FROM _held WHERE moment_id = $moment_id) b
    ASOF JOIN shown s ON b.address >= s.address
    WHERE b.address < s.address + s.bytes
),
grains AS (
    SELECT
        segment, min(start) AS start, max(start + bytes) AS stop, sum(bytes) AS bytes, count(*) AS blocks,
        arg_max(category, bytes) AS category, arg_max_null(file, bytes) AS file, arg_max_null(line, bytes) AS line
    FROM blocks
    GROUP BY segment, blocks.start // grain, if(bytes >= grain, blocks.start, NULL)
),
breaks AS (
    SELECT *, (lag(stop) OVER along, lag(category) OVER along, lag(line) OVER along) IS DISTINCT FROM (start, category, line) AS is_new
    FROM grains
    WINDOW along AS (PARTITION BY segment ORDER BY start)
),
ranges AS (
    SELECT
        segment, min(start) AS start, max(stop) AS stop, sum(bytes)::BIGINT AS bytes, sum(blocks)::BIGINT AS blocks,
        any_value(category) AS category, right(any_value(file), 100) AS file, any_value(line) AS line
    FROM (SELECT *, sum(is_new::INTEGER) OVER (PARTITION BY segment ORDER BY start) AS number FROM breaks)
    GROUP BY segment, number
)
SELECT shown.*, coalesce(used, []) AS used
FROM shown
LEFT JOIN (SELECT segment, list(ranges ORDER BY start) AS used FROM ranges GROUP BY segment) ON segment = address
ORDER BY shown.bytes DESC, address
