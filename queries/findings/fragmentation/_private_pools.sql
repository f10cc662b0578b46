-- The processes that keep many private pools at once, as CUDA graphs do unless told to share one.
CREATE VIEW _private_pools AS
WITH pools AS (
    SELECT process_id, device, pool, sum(bytes) AS bytes, sum(free_bytes) AS free_bytes
    FROM segments
    WHERE moment = 'end' AND pool > 0
    GROUP BY ALL
)
SELECT process_id, device, count(*) AS pools, sum(bytes)::BIGINT AS pool_bytes, sum(free_bytes)::BIGINT AS pool_free_bytes
FROM pools
GROUP BY ALL
HAVING count(*) >= _cache_limits().many_pools
