-- The intervals of one device's events that a replay needs, each within one file. Steps repeat, so these are the
-- steps with the peak and the failure, the first ones, those in which the cache grew, and two of each other kind.
WITH totals AS (
    SELECT
        step, max(end_seq) AS end_seq, max(peak_bytes) AS peak_bytes, max(peak_reserved) AS reserved,
        arg_max(peak_seq, (peak_bytes, -peak_seq)) AS peak_seq, sum(events) AS events, sum(bytes) AS bytes
    FROM _summary_phases
    WHERE process_id = $process_id AND ordinal = $ordinal
    GROUP BY step
),
bounded AS (
    SELECT *, lag(end_seq, 1, 0) OVER (ORDER BY step) AS start_seq, row_number() OVER (ORDER BY step) AS position
    FROM totals
    QUALIFY start_seq < $last_seq
),
notable AS (
    SELECT arg_max(peak_seq, (peak_bytes, -peak_seq)) AS seq FROM bounded
    UNION SELECT least($last_seq, max(end_seq)) FROM bounded
    UNION SELECT min(start_seq) + 1 FROM bounded
    UNION SELECT arg_max(seq, (reserved, -seq)) FROM _segment_events
    WHERE process_id = $process_id AND ordinal = $ordinal AND _is_segment_change(kind)
),
ranked AS (
    SELECT
        *,
        CASE
            WHEN EXISTS (FROM notable WHERE seq > start_seq AND seq <= end_seq) THEN 0
            WHEN position <= _replay_limits().first_steps THEN 0
            WHEN reserved > max(reserved) OVER (ORDER BY step ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) THEN 1
            WHEN row_number() OVER (PARTITION BY events, bytes ORDER BY step) <= _replay_limits().alike THEN 2
            ELSE 3
        END AS priority
    FROM bounded
),
chosen AS (
    FROM ranked
    QUALIFY priority = 0 OR _replay_limits().events >=
        sum(if(priority = 0, 0, events)) OVER (ORDER BY priority, if(priority < 3, -peak_bytes, 0), step)
        + if(priority = 3, _replay_limits().events * 3 / 4, 0)
),
clipped AS (
    SELECT start_seq, end_seq FROM chosen WHERE events <= 2 * _replay_limits().reach
    UNION
    SELECT greatest(start_seq, seq - _replay_limits().reach), least(end_seq, seq + _replay_limits().reach)
    FROM chosen
    JOIN (FROM notable UNION SELECT peak_seq FROM chosen) ON seq > start_seq AND seq <= end_seq
    WHERE events > 2 * _replay_limits().reach
),
islands AS (
    SELECT *, sum(is_apart::INTEGER) OVER (ORDER BY start_seq, end_seq) AS island
    FROM (
        SELECT *, coalesce(start_seq > max(end_seq) OVER (
            ORDER BY start_seq, end_seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ), true) AS is_apart
        FROM clipped
    )
),
joined AS (
    SELECT min(start_seq) AS start_seq, least(max(end_seq), $last_seq) AS end_seq FROM islands GROUP BY island
)
SELECT process_id, file_id, $ordinal::INTEGER AS ordinal,
    greatest(start_seq, first_seq) AS start_seq, least(end_seq, last_seq) AS end_seq
FROM joined
JOIN _event_files ON first_seq <= end_seq AND last_seq >= start_seq
WHERE process_id = $process_id AND source = 'events'
ORDER BY file_id, start_seq
