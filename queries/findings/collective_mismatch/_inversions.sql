-- For two groups whose common members do not all use them in one order: the first two calls that they swap.
-- Order matters among the calls on a GPU, and on the CPU among those of one thread. Those are the lanes.
CREATE TABLE _inversions AS
WITH groups AS (
    FROM _channels WHERE receiver IS NULL AND slowest > 0 AND NOT may_be_offset
),
shared AS (
    SELECT process_id, a.channel_id, b.channel_id AS other_id
    FROM groups a
    JOIN groups b USING (process_id)
    WHERE a.channel_id < b.channel_id
    QUALIFY count(*) OVER (PARTITION BY a.channel_id, b.channel_id) > 1
),
compared AS MATERIALIZED (
    SELECT process_id, channel_id, seq, call_id, if(on_gpu, -1, thread) AS lane
    FROM _channel_calls
    JOIN (FROM groups WHERE channel_id IN (SELECT unnest([channel_id, other_id]) FROM shared)) USING (channel_id, process_id)
    WHERE seq < _mismatch_limits().ordered OR seq >= slowest - _mismatch_limits().ordered
    QUALIFY count(*) OVER (PARTITION BY channel_id, seq) = members
),
swapped AS (
    SELECT c.channel_id, c.other_id, c.seq, max(o.seq) AS other_seq
    FROM (FROM compared JOIN shared USING (process_id, channel_id)) c
    ASOF LEFT JOIN compared o
        ON o.process_id = c.process_id AND o.channel_id = c.other_id AND o.lane = c.lane AND c.call_id > o.call_id
    GROUP BY c.channel_id, c.other_id, c.seq
    HAVING min(coalesce(o.seq, -1)) < max(o.seq)
    QUALIFY c.seq = min(c.seq) OVER (PARTITION BY c.channel_id, c.other_id)
)
SELECT
    dense_rank() OVER (ORDER BY s.channel_id, other_id) AS inversion_id, a.process_id,
    least(a.call_id, b.call_id) AS first_id, greatest(a.call_id, b.call_id) AS second_id
FROM swapped s
JOIN compared a USING (channel_id, seq)
JOIN compared b ON b.process_id = a.process_id AND b.channel_id = other_id AND b.seq = other_seq AND b.lane = a.lane
QUALIFY count(DISTINCT a.call_id < b.call_id) OVER (PARTITION BY s.channel_id, other_id) = 2
