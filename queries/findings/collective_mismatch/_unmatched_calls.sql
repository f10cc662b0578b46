-- One row per member, for up to two calls of each channel: the first on which members disagree, and the first that
-- some have not entered or not finished. `op` is NULL for a member that has not entered it. In a running job this is usual.
CREATE TABLE _unmatched_calls AS
WITH disagreements AS (
    SELECT channel_id, min(seq) AS seq, true AS disagrees
    FROM (
        SELECT channel_id, seq
        FROM _channel_calls
        SEMI JOIN (FROM _channels WHERE may_differ) USING (channel_id, process_id)
        GROUP BY ALL
        HAVING min(manner) <> max(manner) OR min(dtype) <> max(dtype) OR (
            min(agreed_elements) <> max(agreed_elements)
            -- Gloo lets a tensor be received into a larger one.
            AND NOT coalesce(min(elements) FILTER (op = 'recv' AND NOT on_gpu) > min(elements), false)
        )
    )
    GROUP BY ALL
),
stops AS (
    SELECT channel_id, min(seq) AS seq
    FROM (
        SELECT channel_id, seq FROM _recent_calls WHERE outcome IS NULL OR timed_out
        UNION ALL
        SELECT channel_id, slowest FROM _channels WHERE slowest < fastest
    )
    GROUP BY ALL
),
chosen AS (
    SELECT channel_id, seq, coalesce(disagrees, false) AS disagrees
    FROM stops
    FULL JOIN (SELECT d.* FROM disagreements d LEFT JOIN stops s USING (channel_id) WHERE d.seq <= coalesce(s.seq, _never()))
        USING (channel_id, seq)
),
calls AS (
    SELECT * FROM _channel_calls SEMI JOIN chosen USING (channel_id, seq)
),
-- A GPU does its work in order, so a call can be held up by an earlier one of another channel.
earliest AS (
    SELECT process_id, min(coalesce(batch_id, call_id)) AS launch_id
    FROM _recent_calls
    WHERE on_gpu AND (outcome IS NULL OR timed_out)
    GROUP BY ALL
)
SELECT
    channel_id, seq, disagrees, group_name, description, if(m.receiver IS NULL, group_size, 2) AS channel_size, may_be_offset,
    m.rank, process_id, op, bytes, elements, dtype, agreed_elements, manner, c.on_gpu, peer_rank, step, c.ts_ns AS start_ns,
    site_id, end_ns, timed_out,
    if(r.call_id IS NULL AND op IS NOT NULL, 'completed', outcome) AS outcome,
    coalesce(c.on_gpu AND launch_id < coalesce(c.batch_id, c.call_id), false) AS is_behind
FROM _channels m
JOIN chosen USING (channel_id)
LEFT JOIN calls c USING (channel_id, process_id, seq)
LEFT JOIN _recent_calls r USING (channel_id, process_id, seq)
LEFT JOIN earliest USING (process_id)
LEFT JOIN (SELECT group_id, place, rank AS peer_rank FROM _group_members) p ON p.group_id = m.group_id AND p.place = c.peer
