-- The processes that keep many private pools at once, as CUDA graphs do unless told to share one.
CREATE VIEW _private_pools AS
SELECT
    process_id, device,
    count(DISTINCT pool) AS pools, sum(bytes)::BIGINT AS pool_bytes, sum(free_bytes)::BIGINT AS pool_free_bytes
FROM segments
WHERE moment = 'end' AND pool > 0
GROUP BY ALL
HAVING pools >= _cache_limits().many_pools
