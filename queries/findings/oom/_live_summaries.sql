-- What was live at each OOM, and at the end of a process that the host refused memory: by category, op, line,
-- module and shape.
CREATE TABLE _live_summaries AS
WITH held AS MATERIALIZED (
    FROM holders
    WHERE moment = 'oom' OR (moment = 'end' AND device = 'cpu' AND process_id IN (SELECT process_id FROM _host_ooms))
),
by_category AS (
    SELECT moment_id, list({'category': category, 'bytes': bytes} ORDER BY bytes DESC, category) AS categories
    FROM (SELECT moment_id, category, sum(bytes)::BIGINT AS bytes FROM held GROUP BY ALL)
    GROUP BY ALL
),
by_op AS (
    SELECT moment_id, list({'op': op, 'bytes': bytes} ORDER BY bytes DESC, op)[:4] AS ops
    FROM (SELECT moment_id, op, sum(bytes)::BIGINT AS bytes FROM held WHERE op IS NOT NULL GROUP BY ALL)
    GROUP BY ALL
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
),
by_line AS (
    SELECT
        moment_id,
        list(entry ORDER BY entry.bytes DESC, entry.line)[:3] AS lines,
        arg_max(entry, entry.bytes) FILTER (first_step = step) AS new_line  -- that first ran in the failing step
    FROM lines
    LEFT JOIN (SELECT moment_id, step FROM moments JOIN ooms USING (oom_id)) USING (moment_id)
    GROUP BY ALL
),
by_part AS (
    SELECT moment_id, list({'part': part, 'bytes': bytes} ORDER BY bytes DESC, part)[:3] AS parts
    FROM (
        SELECT moment_id, part, sum(bytes)::BIGINT AS bytes FROM held JOIN _modules USING (process_id, module) GROUP BY ALL
    )
    GROUP BY ALL
),
by_shape AS (
    SELECT moment_id, list({'form': form, 'bytes': bytes, 'blocks': blocks} ORDER BY bytes DESC, form)[:3] AS shapes
    FROM (
        SELECT moment_id, dtype || shape AS form, sum(bytes)::BIGINT AS bytes, count(*) AS blocks
        FROM held WHERE shape IS NOT NULL GROUP BY ALL
    )
    GROUP BY ALL
)
SELECT *
FROM by_category
LEFT JOIN by_op USING (moment_id)
LEFT JOIN by_line USING (moment_id)
LEFT JOIN by_part USING (moment_id)
LEFT JOIN by_shape USING (moment_id)
