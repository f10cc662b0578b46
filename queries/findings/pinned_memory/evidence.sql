-- Pinned memory that no tensor uses: the rounding of its blocks at their peak, or the cache at the last samples.
WITH lines AS (
    SELECT
        process_id, rank, file, line,
        sum(bytes)::BIGINT AS bytes,
        sum(bytes - requested_bytes)::BIGINT AS rounding_bytes,
        max(bytes - requested_bytes) AS largest_rounding_bytes
    FROM holders
    WHERE moment = 'peak' AND device = 'pinned'
    GROUP BY ALL
),
rounding AS (
    SELECT
        process_id, rank, 'rounding' AS cause,
        arg_max(file, (rounding_bytes, line)) FILTER (rounding_bytes > 0) AS file,
        arg_max(line, (rounding_bytes, line)) FILTER (rounding_bytes > 0) AS line,
        sum(bytes)::BIGINT AS pinned_bytes,
        sum(rounding_bytes)::BIGINT AS unused_bytes,
        max(largest_rounding_bytes) AS largest_rounding_bytes
    FROM lines
    GROUP BY ALL
),
cache AS (
    SELECT
        process_id, rank, 'cache' AS cause,
        arg_max(pinned_bytes, ts_ns) AS pinned_bytes,
        arg_max(pinned_bytes, ts_ns) - max(pinned_active_bytes) AS unused_bytes
    FROM (
        SELECT * FROM host_memory WHERE pinned_bytes IS NOT NULL
        QUALIFY percent_rank() OVER (PARTITION BY process_id ORDER BY ts_ns DESC) <= _pinned_limits().recent_share
    )
    GROUP BY process_id, rank
),
largest AS (
    SELECT process_id, arg_max(file, (bytes, line)) AS file, arg_max(line, (bytes, line)) AS line FROM lines GROUP BY ALL
)
SELECT *, 'pinned' AS device
FROM (SELECT * FROM rounding UNION ALL BY NAME SELECT * FROM cache LEFT JOIN largest USING (process_id))
WHERE unused_bytes >= greatest(if(cause = 'cache', _pinned_limits().least_cache_bytes,
    _pinned_limits().least_rounding_bytes), pinned_bytes / _pinned_limits().unused_parts)
QUALIFY row_number() OVER (PARTITION BY process_id ORDER BY cause = 'cache') = 1
ORDER BY unused_bytes DESC, process_id
