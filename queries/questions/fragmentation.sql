-- How each allocator's reserved memory was divided: at the failure if there was one, and otherwise at the end.
--
-- reserved_bytes      in the allocator's segments
-- allocated_bytes     the part that tensors use
-- cached_bytes        the part that is free
-- trapped_bytes       free, in segments that live blocks keep from being released
-- releasable_bytes    free, in segments that empty_cache() would return
-- deferred_bytes      freed, but still in use by another stream
-- largest_free_bytes  the largest free block, on any stream
-- segments            how many segments there are
-- expandable          whether any of them is expandable; the free pages of those can always be returned
-- requested_bytes     at a failure, what was asked for
-- ts_ns               the time
SELECT
    host, rank, process_id, device, gpu_uuid, sum(bytes) AS reserved_bytes, sum(allocated_bytes) AS allocated_bytes,
    sum(free_bytes) AS cached_bytes,
    sum(CASE WHEN free_bytes < bytes AND NOT expandable THEN free_bytes ELSE 0 END) AS trapped_bytes,
    sum(CASE WHEN free_bytes = bytes OR expandable THEN free_bytes ELSE 0 END) AS releasable_bytes,
    sum(deferred_bytes) AS deferred_bytes, max(largest_free_bytes) AS largest_free_bytes, count(*) AS segments,
    bool_or(expandable) AS expandable, requested_bytes, ts_ns
FROM segments
LEFT JOIN (SELECT oom_id, requested_bytes FROM ooms) USING (oom_id)
WHERE _at_moment() AND _in_scope()
GROUP BY ALL
ORDER BY trapped_bytes DESC, rank, device
LIMIT $limit
