-- How much of a selection each request starts with and holds. A request begins with each forward pass of the first
-- module that ran, other than a decode step of generate().
--
-- request       its number, from 0
-- first_module  the module that it begins in
-- start_bytes   live just before it
-- peak_bytes    the most that was live at once until the next
WITH passes AS (
    SELECT process_id, site_id, module = first(module ORDER BY site_id) OVER (PARTITION BY process_id) AS is_first
    FROM _sites
    ANTI JOIN (FROM _activities WHERE activity = 'decode') USING (process_id, site_id)
    WHERE phase = 'forward' AND module IS NOT NULL AND regexp_matches(op, '^aten::(embedding|linear|conv)')
),
starts AS (
    SELECT process_id, device, module, ts_ns, row_number() OVER (PARTITION BY process_id, device ORDER BY ts_ns) - 1 AS request
    FROM (
        SELECT process_id, device, module, allocated_ns AS ts_ns
        FROM allocations
        JOIN passes USING (process_id, site_id)
        WHERE list_contains($process_ids::INTEGER[], process_id)
        QUALIFY is_first AND lag(is_first) OVER (PARTITION BY process_id, device ORDER BY allocation_id) IS NOT true
    )
),
levels AS (
    SELECT process_id, device, ts_ns, max(level) AS highest, arg_max(level, (allocation_id, -bytes)) AS level
    FROM _running_total()
    WHERE bytes <> 0
    GROUP BY process_id, device, ts_ns
),
requests AS (
    SELECT process_id, device, request, max(highest) AS most
    FROM levels ASOF JOIN starts USING (process_id, device, ts_ns)
    GROUP BY ALL
)
SELECT
    host, rank, s.process_id, s.device, request, module AS first_module, coalesce(level, 0) AS start_bytes,
    greatest(most, start_bytes) AS peak_bytes
FROM starts s
SEMI JOIN levels USING (process_id, device)
LEFT JOIN requests USING (process_id, device, request)
JOIN (SELECT process_id, host, rank FROM _processes) USING (process_id)
ASOF LEFT JOIN levels l ON l.process_id = s.process_id AND l.device = s.device AND s.ts_ns > l.ts_ns
ORDER BY rank, s.process_id, s.device, request
LIMIT $limit
