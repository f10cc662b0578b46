-- One row per member, for up to two calls of each sequence: the first on which members disagree, and the first that
-- some have not entered or not finished. `op` is NULL for a member that has not entered it. In a running job this is usual.
CREATE TABLE _unmatched_calls AS
WITH disagreements AS (
    SELECT sequence_id, min(seq) AS seq, true AS disagrees
    FROM (
        SELECT sequence_id, seq
        FROM _sequenced_calls
        SEMI JOIN (FROM _call_sequences WHERE may_differ) USING (sequence_id, process_id)
        GROUP BY ALL
        HAVING min(signature) <> max(signature) OR min(dtype) <> max(dtype) OR (
            min(agreed_elements) <> max(agreed_elements)
            -- Gloo lets a tensor be received into a larger one.
            AND NOT coalesce(min(elements) FILTER (op = 'recv' AND NOT on_gpu) > min(elements), false)
        )
    )
    GROUP BY ALL
),
stops AS (
    SELECT sequence_id, min(seq) AS seq
    FROM (
        SELECT sequence_id, seq FROM _recent_calls WHERE outcome IS NULL OR timed_out
        UNION ALL
        SELECT sequence_id, slowest FROM _call_sequences WHERE slowest < fastest
    )
    GROUP BY ALL
),
chosen AS (
    SELECT sequence_id, seq, coalesce(disagrees, false) AS disagrees
    FROM stops
    FULL JOIN (SELECT d.* FROM disagreements d LEFT JOIN stops s USING (sequence_id) WHERE d.seq <= coalesce(s.seq, _never()))
        USING (sequence_id, seq)
),
calls AS (
    SELECT * FROM _sequenced_calls SEMI JOIN chosen USING (sequence_id, seq)
),
-- A GPU does its work in order, so a call can be held up by an earlier one of another sequence.
earliest AS (
    SELECT process_id, min(coalesce(batch_id, call_id)) AS launch_id
    FROM _recent_calls
    WHERE on_gpu AND (outcome IS NULL OR timed_out)
    GROUP BY ALL
)
SELECT
    sequence_id, seq, disagrees, group_name, description, if(m.receiver IS NULL, group_size, 2) AS expected_members, may_be_offset,
    m.rank, process_id, c.call_id, op, bytes, elements, dtype, agreed_elements, signature, c.on_gpu, peer_rank, step, c.ts_ns AS start_ns,
    site_id, end_ns, timed_out,
    if(r.call_id IS NULL AND op IS NOT NULL, 'completed', outcome) AS outcome,
    coalesce(c.on_gpu AND launch_id < coalesce(c.batch_id, c.call_id), false) AS is_behind
FROM _call_sequences m
JOIN chosen USING (sequence_id)
LEFT JOIN calls c USING (sequence_id, process_id, seq)
LEFT JOIN _recent_calls r USING (sequence_id, process_id, seq)
LEFT JOIN earliest USING (process_id)
LEFT JOIN (SELECT group_id, group_rank, rank AS peer_rank FROM _group_members) p ON p.group_id = m.group_id AND p.group_rank = c.peer
