-- The memory that each process's peak holds and does not need, or its OOM if one ended it: one row per device, kind,
-- call site and, where that is the cause, variable. It is empty for a trace without usage facts. A block counts once, under the first kind that has a fix.
-- Other columns are as in allocations.
CREATE TABLE waste AS
WITH chosen AS (
    SELECT * FROM _wasted_blocks
    QUALIFY row_number() OVER (PARTITION BY process_id, device, allocation_id ORDER BY cause IS NULL, wasted_bytes DESC, kind) = 1
)
SELECT
    w.process_id, d.host, d.rank, w.device, d.gpu_id,
    kind,  -- unused_at_peak, mostly_unread or redundant_copy, as the findings are called
    sum(wasted_bytes)::BIGINT AS bytes,  -- how much of the blocks is not needed; freeing it can lower the peak by less
    count(*) AS blocks,  -- the number of those blocks, among which a request that failed counts
    w.site_id,
    any_value(b.file) AS file,
    any_value(b.line) AS line,
    any_value(b.op) AS op,
    arg_max(b.module, (wasted_bytes, w.allocation_id)) AS module,
    arg_max(b.category, (wasted_bytes, w.allocation_id)) AS category,
    arg_max(nullif(array_to_string(paths, ', '), ''), (wasted_bytes, w.allocation_id))
        AS kept_by,  -- every variable that keeps the largest block alive; NULL if none was found, as for what autograd saves
    arg_max(cause, (wasted_bytes, w.allocation_id))
        AS cause,  -- variable, weights, gradients, optimizer_state, retained_graph, unvisited_graph, part, expansion, widening or duplicate; NULL if no fix is known
    arg_max(r.op, (wasted_bytes, w.allocation_id)) AS last_read_op,  -- the last op that used the largest block, or one like it
    arg_max(r.file, (wasted_bytes, w.allocation_id)) AS last_read_file,  -- the file of the user's code that called that op
    arg_max(r.line, (wasted_bytes, w.allocation_id)) AS last_read_line  -- the line in that file
FROM chosen w
JOIN _waste_candidates b ON (b.process_id, b.device, b.allocation_id) IS NOT DISTINCT FROM (w.process_id, w.device, w.allocation_id)
JOIN _devices d ON d.process_id = w.process_id AND d.device = w.device
LEFT JOIN _sites r ON r.process_id = w.process_id AND r.site_id = example.last_use_site_id
GROUP BY w.process_id, d.host, d.rank, w.device, d.gpu_id, kind, w.site_id, if(w.cause = 'variable', paths, NULL)
ORDER BY bytes DESC, w.process_id, w.device, kind, w.site_id, kept_by
