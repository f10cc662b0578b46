-- The call sites whose live memory keeps growing after warm-up, fastest first. They are those of the `leak` finding.
--
-- bytes             how much the call site's live memory grew
-- blocks            by how many blocks
-- bytes_per_step    the growth per step; NULL without optimizer steps
-- bytes_per_second  the growth per second
-- first_step        the step from which growth was measured
-- last_step         the step up to which it was measured
-- line              the line that allocates, which need not be the line that keeps the reference
WITH growth AS (
    FROM _leaks WHERE $spans = 'whole'
    UNION ALL FROM _leaks_in_steps($min_step, $max_step) WHERE $spans = 'steps'
),
-- A call site's category is that of most of what it leaves allocated.
categories AS (
    SELECT process_id, site_id, arg_max(category, (live_bytes, bytes)) AS category FROM site_stats GROUP BY ALL
)
SELECT
    host, rank, process_id, device, gpu_uuid, sum(growth_bytes) AS bytes, sum(growth_blocks) AS blocks,
    round(sum(bytes_per_step))::BIGINT AS bytes_per_step, round(sum(bytes_per_second))::BIGINT AS bytes_per_second,
    min(first_step) AS first_step, max(last_step) AS last_step,
    _key($keys, 'op', op) AS op, _key($keys, 'module', module) AS module, _key($keys, 'file', file) AS file,
    _key($keys, 'line', line) AS line, first(site_id ORDER BY growth_bytes DESC, site_id) AS site_id
FROM growth
LEFT JOIN categories USING (process_id, site_id)
WHERE _selected_site()
GROUP BY ALL
HAVING _within(sum(growth_bytes), $min_bytes, $max_bytes)
ORDER BY bytes DESC, rank, file, line, op, module
LIMIT $limit
