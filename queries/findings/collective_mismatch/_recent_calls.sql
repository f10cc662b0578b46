-- The calls at which a job can have stopped, with their outcomes. NULL is a call that is known to be unfinished, and
-- `enqueued` one of which that is not known.
CREATE TABLE _recent_calls AS
WITH recent AS (
    SELECT c.*, truncated, slowest
    FROM _sequenced_calls c
    JOIN _call_sequences USING (sequence_id, process_id)
    WHERE seq BETWEEN slowest - _mismatch_limits().run_ahead AND slowest
),
outcomes AS (
    SELECT process_id, call_id, max(ts_ns) AS end_ns, arg_max(outcome, ts_ns) AS outcome, bool_or(timed_out) AS timed_out
    FROM _raw_collective_ends
    SEMI JOIN recent USING (process_id, call_id)
    GROUP BY ALL
)
SELECT
    process_id, call_id, sequence_id, seq, batch_id, on_gpu, end_ns,
    coalesce(timed_out, false) AS timed_out,
    CASE
        WHEN outcome = 'enqueued' AND NOT on_gpu AND seq < slowest - 1 THEN 'completed'  -- both sides went on to the next
        WHEN outcome IS NOT NULL THEN outcome
        -- The size cap removes the oldest ends whether or not it has removed their calls.
        WHEN NOT sees_ends OR (truncated AND call_id < coalesce(
            min(if(outcome IS NULL, NULL, call_id)) OVER (PARTITION BY process_id), _never())) THEN 'enqueued'
    END AS outcome
FROM recent
LEFT JOIN outcomes USING (process_id, call_id)
