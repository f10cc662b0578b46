-- The call sites whose live memory accumulates in a period: its minimum reaches new highs again and again, at a steady
-- rate, until the period ends.
CREATE TABLE _growth AS
WITH rises AS (
    SELECT
        process_id, device, site_id, period, position,
        max(last_position) AS period_end, max(ts_ns) AS ts_ns, max(step) AS step, max(made) AS made,
        max(minimum_bytes) AS bytes, max(minimum_blocks) AS blocks,
        min(most_bytes) AS bytes_before, min(most_blocks) AS blocks_before,
        arg_max(newest_bytes, window_id) AS newest_bytes, arg_max(newest_blocks, window_id) AS newest_blocks
    FROM _site_minimums
    WHERE minimum_bytes > most_bytes
    GROUP BY ALL
),
numbered AS (
    SELECT
        *,
        position - lag(position) OVER (own ORDER BY position) AS pause,
        row_number() OVER (own ORDER BY position) - (count(*) OVER own + 1) // 2 AS past_middle
    FROM rises
    WINDOW own AS (PARTITION BY process_id, device, site_id, period)
),
trends AS (
    SELECT
        process_id, device, site_id, period,
        count(*) AS rises,
        count(*) FILTER (pause >= _leak_limits().period_steps) + 1 >= _leak_limits().least_rises AS is_periodic,
        _leak_limits().pause_factor * max(pause) FILTER (past_middle > 0) AS allowed_pause,
        arg_min(n, position) AS opening, any_value(n) FILTER (past_middle = 0) AS middle, arg_max(n, position) AS closing
    FROM numbered n
    GROUP BY ALL
    HAVING rises >= _leak_limits().least_rises
),
-- A few blocks come and go at any site, so only a large number of blocks, or a block that shrinks, can be said to fall.
falls AS (
    SELECT process_id, device, site_id, period, min(position) AS fall_position
    FROM _site_minimums
    WHERE minimum_bytes < _leak_limits().steady_share * most_bytes
        AND most_blocks NOT BETWEEN minimum_blocks + 1 AND _leak_limits().least_entries - 1
    GROUP BY ALL
)
SELECT
    process_id, device, site_id, period, rises, is_periodic,
    closing.blocks - opening.blocks >= (rises - 1) / 2 AS adds_blocks,
    closing.blocks - opening.blocks < (closing.made - opening.made) / 2 AS replaces_blocks,
    closing.bytes + if(adds_blocks, closing.newest_bytes, 0) AS held_bytes,
    closing.blocks + if(adds_blocks, closing.newest_blocks, 0) AS held_blocks,
    held_bytes - opening.bytes_before AS growth_bytes,
    if(adds_blocks, held_blocks - opening.blocks_before, 0) AS growth_blocks,
    opening.position AS first_position, middle.position AS middle_position, closing.position AS last_position,
    if(period = 'steps', greatest(opening.position - 1, 0), opening.step) AS first_step, closing.step AS last_step,
    opening.ts_ns AS first_ns, middle.ts_ns AS middle_ns, closing.ts_ns AS last_ns,
    closing.bytes - middle.bytes AS late_bytes,
    late_bytes / (last_position - middle_position) AS late_rate,
    if(period = 'steps', late_rate, NULL) AS bytes_per_step,
    late_bytes * 1e9 / nullif(last_ns - middle_ns, 0) AS bytes_per_second,
    late_bytes / nullif(if(adds_blocks, closing.blocks - middle.blocks, closing.made - middle.made), 0) AS bytes_per_addition
FROM trends
JOIN _run_lengths USING (process_id)
LEFT JOIN falls USING (process_id, device, site_id, period)
-- A tail ends with the program, which may free every block as it returns.
WHERE closing.period_end - last_position <= greatest(allowed_pause, if(period = 'tail', _leak_limits().pause_factor * held_blocks, 0))
    AND (fall_position IS NULL OR (period = 'tail' AND fall_position > last_position))
    AND (
        late_rate >= _leak_limits().steady_share * (middle.bytes - opening.bytes) / (middle_position - first_position)
        -- Hooks that pile up make each iteration take more events, so a tail is also measured against the model's passes.
        OR (period = 'tail' AND growth_blocks / 2 >= _leak_limits().steady_share * (passes - growth_blocks / 2))
    )
