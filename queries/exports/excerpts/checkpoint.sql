-- The checkpoint rows that describe one event file, `events`, just after event $seq.
-- The kinds are those of schema.Kind.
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
        CASE WHEN bool_or(kind IN (2, 18)) THEN 18 ELSE 17 END AS kind,
        allocation_id,
        arg_max(COLUMNS(* EXCLUDE (allocation_id, kind, seq, ts_ns, step, allocated, reserved, freed_in)), seq)
    FROM earlier
    WHERE kind IN (0, 1, 2, 3, 4, 17, 18)
    GROUP BY allocation_id
    HAVING NOT bool_or(kind IN (1, 3))
),

segments AS (
    SELECT 19 AS kind, device, address, bytes, stream, pool, site_id, allocated_ns, allocated_step
    FROM earlier
    WHERE kind IN (5, 6, 19)
    QUALIFY row_number() OVER (PARTITION BY device, address ORDER BY seq DESC) = 1 AND earlier.kind != 6
),

-- An address is mapped where more mapped ranges than unmapped ones cover it.
edges AS (
    SELECT
        device,
        address + is_end * bytes AS edge,
        sum(CASE WHEN (kind = 8) = (is_end = 1) THEN 1 ELSE -1 END) AS change,
        arg_max(stream, seq) AS stream,
        arg_max(pool, seq) AS pool
    FROM earlier, (VALUES (0), (1)) AS ends (is_end)
    WHERE kind IN (7, 8, 20)
    GROUP BY device, edge
    HAVING change != 0
),

mappings AS (
    SELECT 20 AS kind, device, edge AS address, lead(edge) OVER by_address - edge AS bytes, stream, pool
    FROM edges
    WINDOW by_address AS (PARTITION BY device ORDER BY edge)
    QUALIFY sum(change) OVER by_address > 0
),

held AS (
    SELECT 16 AS kind, device FROM totals
    UNION ALL BY NAME
    SELECT * FROM blocks
    UNION ALL BY NAME
    SELECT * FROM segments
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
