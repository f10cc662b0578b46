-- For two groups whose common members do not all use them in one order: the first two calls that they swap.
-- Order matters among the calls on a GPU, and on the CPU among those of one thread. Those are the queues.
CREATE TABLE _swapped_calls AS
WITH groups AS (
    FROM _call_sequences WHERE receiver IS NULL AND slowest > 0 AND NOT may_be_offset
),
shared AS (
    SELECT process_id, a.sequence_id, b.sequence_id AS other_id
    FROM groups a
    JOIN groups b USING (process_id)
    WHERE a.sequence_id < b.sequence_id
    QUALIFY count(*) OVER (PARTITION BY a.sequence_id, b.sequence_id) > 1
),
compared AS MATERIALIZED (
    SELECT process_id, sequence_id, seq, call_id, if(on_gpu, -1, thread) AS queue
    FROM _sequenced_calls
    JOIN (FROM groups WHERE sequence_id IN (SELECT unnest([sequence_id, other_id]) FROM shared)) USING (sequence_id, process_id)
    WHERE seq < _mismatch_limits().ordered OR seq >= slowest - _mismatch_limits().ordered
    QUALIFY count(*) OVER (PARTITION BY sequence_id, seq) = members
),
swapped AS (
    SELECT c.sequence_id, c.other_id, c.seq, max(o.seq) AS other_seq
    FROM (FROM compared JOIN shared USING (process_id, sequence_id)) c
    ASOF LEFT JOIN compared o
        ON o.process_id = c.process_id AND o.sequence_id = c.other_id AND o.queue = c.queue AND c.call_id > o.call_id
    GROUP BY c.sequence_id, c.other_id, c.seq
    HAVING min(coalesce(o.seq, -1)) < max(o.seq)
    QUALIFY c.seq = min(c.seq) OVER (PARTITION BY c.sequence_id, c.other_id)
)
SELECT
    dense_rank() OVER (ORDER BY s.sequence_id, other_id) AS swap_id, a.process_id,
    least(a.call_id, b.call_id) AS first_id, greatest(a.call_id, b.call_id) AS second_id
FROM swapped s
JOIN compared a USING (sequence_id, seq)
JOIN compared b ON b.process_id = a.process_id AND b.sequence_id = other_id AND b.seq = other_seq AND b.queue = a.queue
QUALIFY count(DISTINCT a.call_id < b.call_id) OVER (PARTITION BY s.sequence_id, other_id) = 2
