-- The blocks that keep partly free segments from going back to the driver, by point in time and call site.
-- A segment's free bytes are shared out among its blocks.
CREATE TABLE _segment_blockers AS
WITH mostly_free AS (
    SELECT moment_id, address AS segment, bytes AS segment_bytes, free_bytes, blocks AS segment_blocks
    FROM segments
    WHERE blocks > 0 AND free_bytes >= bytes / _cache_limits().loose_parts
),
placed AS (
    SELECT h.*, segment, free_bytes / segment_blocks AS share
    FROM (SELECT * FROM holders WHERE moment_id IN (SELECT moment_id FROM mostly_free)) h
    ASOF JOIN mostly_free s ON s.moment_id = h.moment_id AND h.address >= s.segment
    WHERE h.address < segment + segment_bytes
)
SELECT
    moment_id, moment, process_id, host, rank, device, gpu_id, gpu_uuid, oom_id,
    site_id, op, module, category, file, line,
    sum(bytes)::BIGINT AS bytes,
    count(*) AS blocks,
    round(sum(share))::BIGINT AS blocked_free_bytes
FROM placed
GROUP BY ALL
