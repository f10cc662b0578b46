-- Whether a region builds autograd graphs, and what it leaves behind, in one process.
SELECT
    coalesce(bool_or(builds_graph), false) AS builds_graph, coalesce(sum(live_bytes), 0) AS live_bytes,
    coalesce(sum(live_blocks), 0) AS live_blocks
FROM site_stats
JOIN (SELECT process_id, site_id, builds_graph FROM _sites) USING (process_id, site_id)
WHERE _in_scope()
    AND _from_region(process_id, site_id, $region)
