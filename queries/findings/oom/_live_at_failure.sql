-- What was live at each OOM, and at the end of a process that ran out of host memory: by category, op, module, shape
-- and line.
CREATE TABLE _live_at_failure AS
WITH held AS MATERIALIZED (
    SELECT h.*, part, dtype || shape AS typed_shape
    FROM holders h
    LEFT JOIN _modules USING (process_id, module)
    WHERE moment = 'oom' OR (moment = 'end' AND device = 'cpu' AND process_id IN (SELECT process_id FROM _host_ooms))
),
totals AS (
    SELECT moment_id, key, {'name': name, 'bytes': sum(bytes)::BIGINT, 'blocks': count(*)} AS entry
    FROM held UNPIVOT (name FOR key IN (category, op, part, typed_shape))
    GROUP BY moment_id, key, name
),
by_name AS (
    SELECT
        moment_id,
        list(entry ORDER BY entry.bytes DESC, entry.name) FILTER (key = 'category') AS categories,
        (list(entry ORDER BY entry.bytes DESC, entry.name) FILTER (key = 'op'))[:4] AS ops,
        (list(entry ORDER BY entry.bytes DESC, entry.name) FILTER (key = 'part'))[:3] AS parts,
        (list(entry ORDER BY entry.bytes DESC, entry.name) FILTER (key = 'typed_shape'))[:3] AS shapes
    FROM totals
    GROUP BY moment_id
),
lines AS (
    SELECT
        moment_id, min(first_step) AS first_step,
        {'file': file, 'line': line, 'op': if(min(op) = max(op), min(op), NULL), 'bytes': sum(bytes)::BIGINT,
            'blocks': count(*)} AS entry
    FROM held
    LEFT JOIN (SELECT process_id, file, line, min(first_step) AS first_step FROM site_stats GROUP BY ALL)
        USING (process_id, file, line)
    GROUP BY moment_id, file, line
)
SELECT
    by_name.*,
    list(entry ORDER BY entry.bytes DESC, entry.line)[:3] AS lines,
    arg_max(entry, entry.bytes) FILTER (first_step = step) AS new_line  -- that first ran in the failing step
FROM by_name
JOIN lines USING (moment_id)
LEFT JOIN (SELECT moment_id, step FROM moments JOIN ooms USING (oom_id)) USING (moment_id)
GROUP BY ALL
