-- One row per process, device, call site and category: totals over all its blocks in the trace.
-- Other columns are as in allocations.
CREATE TABLE site_stats AS
WITH totals AS (
    SELECT
        process_id, ordinal, site_id, _category(label, implied) AS category,
        sum(blocks) AS blocks,  -- how many blocks the call site allocated
        sum(bytes) AS bytes,  -- the total size of those blocks, freed or not
        max(largest_bytes) AS largest_bytes,  -- the size of the largest block
        sum(if(live, blocks, 0)) AS live_blocks,  -- how many blocks are live at the end
        sum(if(live, bytes, 0)) AS live_bytes,  -- the size of the blocks that are live at the end
        sum(if(_freed_in(freed_in) = 'gc', blocks, 0)) AS gc_blocks,  -- how many blocks Python's garbage collector freed
        sum(if(_freed_in(freed_in) = 'gc', bytes, 0)) AS gc_bytes,  -- the size of the blocks that the garbage collector freed
        sum(if(_freed_in(freed_in) = 'backward', blocks, 0)) AS backward_blocks,  -- how many blocks were freed during a backward pass
        sum(if(_freed_in(freed_in) = 'backward', bytes, 0)) AS backward_bytes,  -- the size of the blocks that were freed during a backward pass
        sum(if(carried, blocks, 0)) AS carried_blocks,  -- how many blocks were freed in a later step than the one that allocated them
        sum(if(carried, bytes, 0)) AS carried_bytes,  -- the size of the blocks that were freed in a later step
        (sum(if(last_ns > 0, lifetime_ns, NULL)) / sum(if(lifetime_ns IS NULL, NULL, blocks)))::BIGINT
            AS mean_lifetime_ns,  -- the mean time from allocation to free, of the freed blocks
        max(if(last_ns > 0, max_lifetime_ns, NULL)) AS max_lifetime_ns,  -- the longest time from allocation to free
        _known(min(first_step)) AS first_step,  -- the step of its first allocation
        _known(max(last_step)) AS last_step,  -- the step of its last allocation
        _time(min(first_ns)) AS first_ns,  -- the time of its first allocation
        _time(max(last_ns)) AS last_ns  -- the time of its last allocation
    FROM _site_blocks
    LEFT JOIN (SELECT process_id, site_id, category AS implied FROM _sites) USING (process_id, site_id)
    GROUP BY ALL
)
SELECT
    process_id, d.host, d.rank, d.device, d.gpu_id, d.gpu_uuid,
    nullif(site_id, 0) AS site_id,
    t.category,
    op,
    module,  -- path in the model of the module that allocated the blocks
    phase,
    file,
    line,
    t.* EXCLUDE (process_id, ordinal, site_id, category)
FROM totals t
LEFT JOIN _devices d USING (process_id, ordinal)
LEFT JOIN _sites s USING (process_id, site_id)
ORDER BY process_id, d.device, site_id, t.category
