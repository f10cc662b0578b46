-- How much each call site made the allocator take from the driver, in all and in private pools.
CREATE VIEW _reserved_by_site AS
SELECT process_id, _device_name(ordinal) AS device, site_id, sum(bytes) AS reserved, sum(bytes) FILTER (pool > 0) AS in_pools
FROM _segment_events
WHERE kind IN (_kind('segment_alloc'), _kind('segment_map'))
GROUP BY ALL
