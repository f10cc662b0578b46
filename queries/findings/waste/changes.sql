-- What one fix does to a process's blocks: when each could be freed, or what share of its size it needs. A row with no
-- allocation_id stands for the other blocks of its site and size, and has the events from a block's birth to its last use.
-- A lasting block that is never read need not be made at all.
WITH own AS (
    FROM _wasted_blocks WHERE process_id = $process_id AND device = $device AND fix_key = $fix_key
),
chosen AS (
    SELECT any_value(cause) AS fixed_cause FROM own
),
usage AS (
    FROM _block_usage WHERE process_id = $process_id AND device = $device
),
code AS (
    SELECT site_id, (stack_id, op, phase, backward_node) AS code, concat(file, ':', line) AS line FROM _sites WHERE process_id = $process_id
),
-- A fix changes code, which other layers and later parts of the step run too.
freed_sites AS (
    SELECT site_id FROM code
    WHERE code IN (SELECT code FROM code SEMI JOIN (FROM own WHERE cause IN ('variable', 'gradients', 'unvisited_graph')) USING (site_id))
    UNION
    SELECT site_id FROM usage
    WHERE retaining_pass.site_id IN (SELECT fix_site_id FROM own WHERE cause = 'retained_graph')
        AND NOT is_long_lived AND coalesce(len(paths), 0) = 0
)
SELECT
    site_id, allocation_id,
    if(fixed_cause = 'retained_graph', release_seq, last_use_seq) AS last_use_seq,
    if(fixed_cause = 'variable' AND reads = 0 AND is_complete AND is_long_lived, 0, NULL)::DOUBLE AS share
FROM chosen, usage
SEMI JOIN freed_sites USING (site_id)
WHERE is_complete OR allocation_id IN (SELECT allocation_id FROM own WHERE example.allocation_id = own.allocation_id)
UNION ALL BY NAME
SELECT site_id, size, if(fixed_cause = 'retained_graph', events_in_graph, events_in_use) AS last_use_seq
FROM chosen, _usual_usage
JOIN _site_usage USING (process_id, device, site_id)
SEMI JOIN freed_sites USING (site_id)
WHERE process_id = $process_id AND device = $device AND NOT is_needed
UNION ALL BY NAME
SELECT site_id, allocation_id, example.last_use_seq, if(example.reads = 0 AND example.is_complete, 0, NULL) AS share
FROM own
WHERE cause IN ('weights', 'optimizer_state')
UNION ALL BY NAME
SELECT site_id, allocation_id, coalesce(example.source_bytes / example.requested_bytes, 0) AS share
FROM own
WHERE cause IN ('widening', 'duplicate')
UNION ALL BY NAME
SELECT o.site_id, share
FROM _oversized_sites o
JOIN code ON code.site_id = fix_site_id
WHERE process_id = $process_id AND device = $device AND cause || ' ' || line = $fix_key
