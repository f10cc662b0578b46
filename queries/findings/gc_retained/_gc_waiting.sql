-- The sites whose blocks the cycle collector frees over and over, and what of theirs was waiting for it at the peak.
CREATE TABLE _gc_waiting AS
WITH collected AS (
    SELECT process_id, device, series_id, sum(gc_bytes)::BIGINT AS gc_bytes, sum(gc_blocks)::BIGINT AS gc_blocks
    FROM site_stats
    JOIN _site_series USING (process_id, site_id)
    GROUP BY ALL
    -- One collection as the job ends says nothing of what held the blocks until then.
    HAVING sum(gc_blocks) >= _gc_limits().least_blocks AND min(first_ns) + max(max_lifetime_ns) < max(last_ns)
)
SELECT
    process_id, host, rank, device, gpu_id, gpu_uuid, series_id AS site_id, gc_bytes, gc_blocks,
    any_value(op) AS op, any_value(file) AS file, any_value(line) AS line,
    sum(bytes)::BIGINT AS bytes,
    count(*) AS blocks,
    count(DISTINCT step) AS steps
FROM holders
JOIN _site_series USING (process_id, site_id)
JOIN collected USING (process_id, device, series_id)
WHERE moment = 'peak' AND (freed_in = 'gc' OR end_state <> 'freed')
GROUP BY ALL
