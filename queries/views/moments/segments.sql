-- One row per segment of the caching allocator, at an OOM and at the end. A segment's blocks are the rows of `holders`
-- with the same moment_id whose addresses lie in it.
-- Other columns are as in moments and allocations.
-- Computed again for the points in time that Database.at chooses.
CREATE TABLE segments AS
WITH placed AS (
    SELECT
        s.moment_id,
        s.address AS segment,
        b.bytes,
        deferred,
        b.address + b.bytes AS block_end,
        b.address - lag(b.address + b.bytes, 1, s.address) OVER (PARTITION BY s.moment_id, s.address ORDER BY b.address)
            AS free_before
    FROM _moment_blocks b
    ASOF JOIN _moment_segments s ON s.moment_id = b.moment_id AND b.address >= s.address
    WHERE moment IN ('oom', 'end', 'instant') AND b.address < s.address + s.bytes
),
used AS (
    SELECT
        moment_id,
        segment AS address,
        sum(if(deferred, 0, bytes)) AS allocated,
        sum(if(deferred, bytes, 0)) AS deferred,
        count(*) FILTER (NOT deferred) AS blocks,
        max(free_before) AS largest_between,
        max(block_end) AS used_end
    FROM placed
    GROUP BY moment_id, segment
)
SELECT
    moment_id, moment, process_id, host, rank, device, gpu_id, gpu_uuid, ts_ns, oom_id,
    exact,
    address,
    bytes,  -- the segment's size
    _known(stream) AS stream,
    _known(pool) AS pool,
    expandable,  -- true if it is a mapped range of an expandable segment
    coalesce(allocated, 0) AS allocated_bytes,
    coalesce(deferred, 0) AS deferred_bytes,  -- memory that was freed, but that another stream still uses
    bytes - coalesce(allocated + deferred, 0) AS free_bytes,  -- memory that is cached and ready for reuse
    coalesce(greatest(largest_between, address + bytes - used_end), bytes) AS largest_free_bytes,  -- the largest contiguous part of `free_bytes`
    coalesce(used.blocks, 0) AS blocks
FROM _moment_segments
LEFT JOIN used USING (moment_id, address)
LEFT JOIN moments USING (moment_id)
ORDER BY moment_id, address
