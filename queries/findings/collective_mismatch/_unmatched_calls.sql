-- For each group in which something is unmatched, one row per member: its part in the first collective on which
-- members disagree, or which some have not entered. `op` is NULL for those. In a running job this is usual.
CREATE TABLE _unmatched_calls AS
WITH progress AS (
    SELECT *, min(calls) OVER members AS slowest, max(calls) OVER members AS fastest
    FROM _group_progress
    WINDOW members AS (PARTITION BY group_id)
),
recent AS (
    SELECT
        c.*, group_id,
        -- The other ops allow each rank a size of its own.
        hash(op, peer, if(op IN ('all_reduce', 'broadcast', 'reduce'), bytes, NULL)) AS signature
    FROM _raw_collectives c
    JOIN progress USING (process_id, group_name)
    WHERE seq BETWEEN slowest - _mismatch_limits().run_ahead AND slowest
),
outcomes AS (
    SELECT process_id, call_id, max(ts_ns) AS end_ns, arg_max(outcome, ts_ns) AS outcome
    FROM _raw_collective_ends
    SEMI JOIN recent USING (process_id, call_id)
    GROUP BY ALL
),
calls AS (
    SELECT * FROM recent LEFT JOIN outcomes USING (process_id, call_id)
),
first_unmatched AS (
    SELECT group_id, min(seq) AS seq
    FROM (
        SELECT group_id, seq
        FROM calls
        GROUP BY ALL
        HAVING min(signature) <> max(signature) AND bool_or(outcome IS DISTINCT FROM 'completed')
        UNION ALL
        SELECT group_id, slowest FROM progress WHERE slowest < fastest
    )
    GROUP BY ALL
)
SELECT
    group_id, p.group_name, description, group_size, seq, rank, process_id,
    c.op, bytes, signature, ranks[peer + 1] AS root, step, c.ts_ns AS start_ns, end_ns, outcome, file, line,
    coalesce(call LIKE 'DistributedDataParallel.forward' OR phase = 'backward', false) AS in_training
FROM progress p
JOIN first_unmatched USING (group_id)
LEFT JOIN calls c USING (group_id, process_id, seq)
LEFT JOIN _sites USING (process_id, site_id)
LEFT JOIN (SELECT DISTINCT ON (group_id) hash(group_name, ranks) AS group_id, ranks FROM _raw_groups) USING (group_id)
