-- The blocks whose usage a thinned bundle keeps: those that the view `waste` rests on, and one that has their keepers.
SELECT process_id, unnest([allocation_id, example.allocation_id]) AS allocation_id FROM _wasted_blocks
UNION
SELECT process_id, min(allocation_id)
FROM _block_usage
SEMI JOIN _wasted_blocks USING (process_id, paths)
WHERE len(paths) > 0
GROUP BY process_id, site_id, paths
