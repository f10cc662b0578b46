-- The points in time at which live blocks are listed: those given to Database.at, or else the peaks, OOMs and ends.
--
-- An event has happened by a moment if it is at or before both cut_seq and cut_ns.
-- file_id is the latest checkpoint of the device by then.
-- Computed again for the points in time that Database.at chooses.
CREATE TABLE _moments AS
WITH failures AS (
    SELECT process_id, ordinal, coalesce(ts_ns, -1) AS ts_ns, seq, oom_id
    FROM ooms
    JOIN _devices USING (process_id, device)
    WINDOW own AS (PARTITION BY process_id)
    QUALIFY row_number() OVER (own ORDER BY oom_id) <= 8 OR row_number() OVER (own ORDER BY oom_id DESC) <= 8
),
usual AS (
    SELECT 'peak' AS moment, process_id, ordinal, peak_ns AS ts_ns, peak_seq AS seq, 0 AS lag_ns, NULL AS oom_id
    FROM _peaks
    UNION ALL
    SELECT 'gpu_peak', process_id, ordinal, ts_ns, seq, lag_ns, NULL FROM _gpu_peak_times
    UNION ALL
    SELECT 'oom', process_id, ordinal, ts_ns, seq, 0, oom_id FROM failures
    UNION ALL
    SELECT 'end', process_id, ordinal, last_ns, last_seq, 0, NULL FROM _peaks JOIN _event_files USING (process_id) WHERE is_last
),
instants AS (
    FROM usual WHERE (SELECT instants IS NULL FROM _chosen_instants)
    UNION ALL
    SELECT 'instant', process_id, ordinal, coalesce(ts_ns, -1), seq, 0, NULL
    FROM (SELECT unnest(instants, recursive := true) FROM _chosen_instants)
    JOIN _devices USING (process_id, device)
    JOIN _process_ends USING (process_id)
    WHERE seq IS NOT NULL OR (ts_ns <= ended_ns AND has_events)  -- a process that had ended holds nothing
),
cuts AS MATERIALIZED (
    SELECT
        row_number() OVER (ORDER BY moment, process_id, ordinal, oom_id, ts_ns, seq)::INTEGER AS moment_id, *,
        coalesce(seq, _never()) AS cut_seq, if(seq IS NULL, ts_ns - lag_ns, _never()) AS cut_ns
    FROM instants
),
checkpoints AS (
    SELECT f.*, ordinal
    FROM _event_files f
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
    JOIN _gaps USING (process_id)
    WHERE (moment = 'end' AND at_end)
        OR if(seq IS NULL, start_ns <= cut_ns AND cut_ns < end_ns, after_seq < seq AND seq < until_seq)
)
SELECT cuts.*, file_id, in_gap IS NULL OR (coalesce(at_checkpoint, false) AND moment <> 'end') AS exact
FROM cuts
LEFT JOIN located USING (moment_id)
LEFT JOIN in_gaps USING (moment_id)
