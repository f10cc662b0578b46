-- The checkpoint rows that describe one event file, `events`, just after event $seq.
WITH earlier AS (
    SELECT * FROM events WHERE seq <= $seq
),
totals AS (
    SELECT device, arg_max(allocated, seq) AS allocated, arg_max(reserved, seq) AS reserved
    FROM earlier
    GROUP BY device
),
now AS (
    SELECT max(seq) AS seq, max(ts_ns) AS ts_ns, max(step) AS step FROM earlier
),
blocks AS (
    SELECT
        CASE WHEN bool_or(kind IN (_kind('free_deferred'), _kind('live_deferred'))) THEN _kind('live_deferred')
            ELSE _kind('live_block') END AS kind,
        allocation_id,
        arg_max(COLUMNS(* EXCLUDE (allocation_id, kind, seq, ts_ns, step, allocated, reserved, freed_in)), seq)
    FROM earlier
    WHERE _is_about_block(kind)
    GROUP BY allocation_id
    HAVING NOT bool_or(_is_release(kind))
),
whole_segments AS (
    SELECT _kind('live_segment') AS kind, device, address, bytes, stream, pool, site_id, allocated_ns, allocated_step
    FROM earlier
    WHERE kind IN (_kind('segment_alloc'), _kind('segment_free'), _kind('live_segment'))
    QUALIFY row_number() OVER (PARTITION BY device, address ORDER BY seq DESC) = 1
        AND earlier.kind != _kind('segment_free')
),
-- An address is mapped where more mapped ranges than unmapped ones cover it.
edges AS (
    SELECT
        device,
        address + is_end * bytes AS edge,
        sum(CASE WHEN (kind = _kind('segment_unmap')) = (is_end = 1) THEN 1 ELSE -1 END) AS change,
        arg_max(stream, seq) AS stream,
        arg_max(pool, seq) AS pool
    FROM earlier, (VALUES (0), (1)) AS ends (is_end)
    WHERE _is_mapping(kind)
    GROUP BY device, edge
    HAVING change != 0
),
mappings AS (
    SELECT _kind('live_mapping') AS kind, device, edge AS address, lead(edge) OVER by_address - edge AS bytes, stream,
        pool
    FROM edges
    WINDOW by_address AS (PARTITION BY device ORDER BY edge)
    QUALIFY sum(change) OVER by_address > 0
),
held AS (
    SELECT _kind('checkpoint') AS kind, device FROM totals
    UNION ALL BY NAME
    SELECT * FROM blocks
    UNION ALL BY NAME
    SELECT * FROM whole_segments
    UNION ALL BY NAME
    SELECT * FROM mappings
)
SELECT
    now.*,
    totals.*,
    coalesce(allocated_ns, now.ts_ns) AS allocated_ns,
    coalesce(allocated_step, now.step) AS allocated_step,
    coalesce(COLUMNS(held.* EXCLUDE (device, allocated_ns, allocated_step)), 0),
    0 AS freed_in
FROM held
JOIN totals USING (device)
CROSS JOIN now
ORDER BY device, kind, allocation_id, address
