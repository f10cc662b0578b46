-- Each process's share of its host's RAM in parts that add up: tensors, pinned, shared and other.
-- It gets a row of zero once it has exited.
CREATE VIEW _host_levels AS
WITH samples AS (
    SELECT
        host, process_id, ts_ns,
        coalesce(pss_bytes, rss_bytes) AS bytes,
        least(coalesce(tensor_bytes, 0), bytes) AS tensors,
        -- A sample taken while the job ran no op lacks this figure, which cannot have changed.
        least(coalesce(last_value(pinned_bytes IGNORE NULLS) OVER (PARTITION BY process_id ORDER BY ts_ns), 0), bytes - tensors)
            AS pinned,
        least(coalesce(shared_memory_bytes, 0), bytes - tensors - pinned) AS shared
    FROM host_memory
    WHERE bytes IS NOT NULL
)
SELECT host, process_id, ts_ns, bytes, [tensors, pinned, shared, bytes - tensors - pinned - shared] AS parts, true AS sampled
FROM samples
UNION ALL
SELECT s.host, process_id, greatest(max(ts_ns), max(last_seen_ns)) + 100000000, 0, [0, 0, 0, 0], false
FROM samples s
LEFT JOIN processes USING (process_id)
GROUP BY s.host, process_id
