-- Call sites whose freed blocks wait for another stream, so that each new one needs a new segment.
WITH deferring AS (
    SELECT process_id, _device_name(device) AS device, site_id FROM _summary_frees WHERE kind = _kind('free_deferred')
),
at_peak AS (
    SELECT process_id, device, site_id, sum(bytes)::BIGINT AS live_bytes
    FROM holders
    WHERE moment = 'peak' AND process_id IN (SELECT process_id FROM deferring)
    GROUP BY ALL
)
SELECT
    process_id, rank, device, site_id, op, file, line, peak_allocated_bytes, peak_reserved_bytes,
    least(reserved::BIGINT - coalesce(live_bytes, 0), peak_reserved_bytes - peak_allocated_bytes) AS waiting_bytes
FROM _reserved_by_site
SEMI JOIN deferring USING (process_id, device, site_id)
LEFT JOIN at_peak USING (process_id, device, site_id)
JOIN peaks USING (process_id, device)
JOIN _sites USING (process_id, site_id)
WHERE waiting_bytes >= greatest(_cache_limits().least_bytes, peak_reserved_bytes / _cache_limits().waiting_parts)
QUALIFY row_number() OVER (PARTITION BY process_id, device ORDER BY waiting_bytes DESC, site_id) = 1
ORDER BY waiting_bytes DESC, process_id
