-- An event has happened by a moment if it is at or before both cut_seq and cut_ns.
-- file_id is the latest checkpoint of the device by then.
-- Computed again for chosen instants.
CREATE TABLE _moments AS
WITH cuts AS (
    SELECT *, coalesce(seq, _never()) AS cut_seq, if(seq IS NULL, ts_ns - lag_ns, _never()) AS cut_ns
    FROM _instants
),
checkpoints AS (
    SELECT f.*, ordinal
    FROM _files f
    JOIN (SELECT DISTINCT file_id, ordinal FROM _summary_intervals) USING (file_id)
),
located AS (
    SELECT
        moment_id,
        arg_max(file_id, (first_seq, source = 'events', file_id)) AS file_id,
        bool_or(first_seq = cut_seq) AS at_checkpoint
    FROM cuts c
    JOIN checkpoints k
        ON k.process_id = c.process_id AND k.ordinal = c.ordinal AND first_seq <= cut_seq AND first_ns <= cut_ns
    GROUP BY moment_id
),
in_gaps AS (
    SELECT DISTINCT moment_id, true AS in_gap
    FROM cuts
    JOIN _noted_gaps USING (process_id)
    WHERE (moment = 'end' AND at_end)
        OR if(seq IS NULL, start_ns <= cut_ns AND cut_ns < end_ns, after_seq < seq AND seq < until_seq)
)
SELECT cuts.*, file_id, in_gap IS NULL OR (coalesce(at_checkpoint, false) AND moment <> 'end') AS exact
FROM cuts
LEFT JOIN located USING (moment_id)
LEFT JOIN in_gaps USING (moment_id)
