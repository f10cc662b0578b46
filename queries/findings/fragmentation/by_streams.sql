-- Sites whose freed blocks wait for another stream, so that each new one needs a new segment.
WITH deferring AS (
    SELECT DISTINCT process_id, device::INTEGER AS ordinal, site_id
        FROM _summary_frees WHERE kind = _kind('free_deferred')
),
reserving AS (
    SELECT process_id, _device_name(ordinal) AS device, site_id, sum(bytes)::BIGINT AS segment_bytes
    FROM _segment_events
    SEMI JOIN deferring USING (process_id, ordinal, site_id)
    WHERE kind IN (_kind('segment_alloc'), _kind('segment_map'))
    GROUP BY ALL
),
at_peak AS (
    SELECT process_id, device, site_id, sum(bytes)::BIGINT AS live_bytes
    FROM holders
    WHERE moment = 'peak' AND process_id IN (SELECT process_id FROM reserving)
    GROUP BY ALL
)
SELECT
    process_id, rank, device, site_id, op, file, line, peak_allocated_bytes, peak_reserved_bytes,
    least(segment_bytes - coalesce(live_bytes, 0), peak_reserved_bytes - peak_allocated_bytes) AS waiting_bytes
FROM reserving
LEFT JOIN at_peak USING (process_id, device, site_id)
JOIN peaks USING (process_id, device)
JOIN _sites USING (process_id, site_id)
WHERE waiting_bytes >= greatest(_cache_limits().least_bytes, peak_reserved_bytes / _cache_limits().waiting_parts)
QUALIFY row_number() OVER (PARTITION BY process_id, device ORDER BY waiting_bytes DESC, site_id) = 1
ORDER BY waiting_bytes DESC, process_id
