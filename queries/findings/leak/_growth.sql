-- The call sites whose live memory looks like a leak: it reaches new highs again and again, without slowing down, to
-- the end of a period, and is never freed on the way. `_classified_growth` finds those that are harmless.
CREATE TABLE _growth AS
WITH rises AS (
    SELECT
        process_id, device, site_id, period, position,
        max(last_position) AS last_position, max(ts_ns) AS ts_ns, max(step) AS step, max(made) AS made,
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
    FROM rises r
    WINDOW own AS (PARTITION BY process_id, device, site_id, period)
),
trends AS (
    SELECT
        process_id, device, site_id, period,
        count(*) AS rises,
        count(*) FILTER (pause >= 3) + 1 AS separate_rises,
        max(pause) FILTER (past_middle > 0) AS longest_pause,
        arg_min(n, position) AS opening,
        any_value(n) FILTER (past_middle = 0) AS middle,
        arg_max(n, position) AS closing
    FROM numbered n
    GROUP BY ALL
    HAVING rises >= 4
),
-- A few blocks come and go at any site, so only a large number of blocks, or a block that shrinks, can be said to fall.
falls AS (
    SELECT process_id, device, site_id, period, min(position) AS fall_position
    FROM _site_minimums
    WHERE minimum_bytes < 0.6 * most_bytes AND (most_blocks >= 4 OR minimum_blocks >= most_blocks)
    GROUP BY ALL
),
measured AS (
    SELECT
        *,
        closing.position - middle.position AS late_length,
        closing.bytes - middle.bytes AS late_bytes,
        closing.blocks - opening.blocks >= (rises - 1) / 2 AS adds_blocks
    FROM trends
    LEFT JOIN falls USING (process_id, device, site_id, period)
)
SELECT
    process_id, device, site_id, period, rises, separate_rises, late_bytes,
    if(adds_blocks, 'blocks', 'size') AS grows,
    closing.blocks - opening.blocks < (closing.made - opening.made) / 2 AS replaces_blocks,
    closing.bytes + if(adds_blocks, closing.newest_bytes, 0) AS held_bytes,
    closing.blocks + if(adds_blocks, closing.newest_blocks, 0) AS held_blocks,
    held_bytes - opening.bytes_before AS growth_bytes,
    if(adds_blocks, held_blocks - opening.blocks_before, 0) AS growth_blocks,
    opening.position AS first_position, middle.position AS middle_position, closing.position AS last_position,
    if(period = 'steps', greatest(opening.position - 1, 0), opening.step) AS first_step, closing.step AS last_step,
    opening.ts_ns AS first_ns, middle.ts_ns AS middle_ns, closing.ts_ns AS last_ns,
    if(period = 'steps', late_bytes / late_length, NULL) AS bytes_per_step,
    late_bytes * 1e9 / nullif(closing.ts_ns - middle.ts_ns, 0) AS bytes_per_second,
    late_bytes / nullif(if(adds_blocks, closing.blocks - middle.blocks, closing.made - middle.made), 0) AS bytes_per_addition
FROM measured
-- A tail is measured in events, and a few more follow its last iteration, such as the frees of all that was kept.
WHERE closing.last_position - closing.position <= if(
        period = 'steps', 1.5 * longest_pause + 1, greatest(2 * longest_pause, 2 * held_blocks)
    )
    AND late_bytes / late_length >= 0.6 * (middle.bytes - opening.bytes) / (middle.position - opening.position)
    -- The tail ends with the program, which may free everything as it returns.
    AND (fall_position IS NULL OR (period = 'tail' AND fall_position > closing.position))
