-- The instants that a caller chose, in the form of _instants. A process that had ended holds nothing.
SELECT
    (row_number() OVER (ORDER BY process_id, ordinal, ts_ns, seq))::INTEGER AS moment_id,
    'instant' AS moment,
    process_id::INTEGER AS process_id,
    ordinal,
    coalesce(ts_ns, -1)::BIGINT AS ts_ns,
    seq::BIGINT AS seq,
    0 AS lag_ns,
    NULL::INTEGER AS oom_id
FROM chosen
JOIN _devices USING (process_id, device)
JOIN _lifetimes USING (process_id)
WHERE seq IS NOT NULL OR (ts_ns <= ended_ns AND has_events)
