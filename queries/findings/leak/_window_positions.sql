-- Each window's position in its process's run. A run has up to two periods in which growth is sought: `steps`,
-- measured in steps, and the `tail` after the last step, measured in events. With no optimizer, all is tail.
CREATE TABLE _window_positions AS
WITH placed AS (
    SELECT
        *,
        lag(step, 1, 0) OVER (PARTITION BY process_id, device ORDER BY window_id) AS step_at_start,
        if(window_id <= max(if(at_step, window_id, -1)) OVER (PARTITION BY process_id), 'steps', 'tail') AS period
    FROM windows
)
SELECT
    process_id, device, window_id, ts_ns, step, floor_bytes, peak_bytes, period,
    if(period = 'steps', step_at_start, seq) AS position,
    max(position) OVER (PARTITION BY process_id, period) AS last_position
FROM placed
