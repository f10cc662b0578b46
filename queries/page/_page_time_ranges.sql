-- The time range that all GPUs share, and likewise all CPU or pinned tensors. It lasts to the job's end. With no clock,
-- a position is an event's number. A snapshot that holds only its final state has no range.
--
-- A slow start-up would squeeze the training into a corner of the chart. training_ns is just before the first
-- forward pass, if that comes in the second half of the run, and nothing earlier failed or rose higher than that pass did.
CREATE VIEW _page_time_ranges AS
WITH activity AS (
    SELECT ordinal, _time(start_ns) AS start_ns, _time(end_ns) AS end_ns, end_seq, false AS is_failure
    FROM _intervals
    SEMI JOIN _peaks USING (process_id, ordinal)
    WHERE process_id IN (SELECT process_id FROM _processes WHERE NOT _not_recorded(missing, ['history']))
    UNION ALL
    SELECT device, NULL, _time(ts_ns), seq, true FROM _raw_ooms
    UNION ALL
    SELECT device, NULL, _time(end_ns), NULL, false FROM _raw_driver_calls WHERE bytes > 0
    UNION ALL
    SELECT 0, NULL, ts_ns, NULL, false FROM gpu_breakdown WHERE source = 'nvml'  -- the page links to that sample
),
ranges AS (
    SELECT
        _place_kind(ordinal) AS kind, coalesce(min(least(start_ns, end_ns)), 0) AS from_ns,
        coalesce(max(end_ns), max(end_seq)) AS to_ns, min(end_ns) FILTER (is_failure) AS failed_ns
    FROM activity
    GROUP BY kind
),
first_passes AS (
    SELECT process_id, ordinal, min(start_ns) AS pass_ns, first(peak_bytes ORDER BY start_ns) AS pass_bytes
    FROM _summary_phases
    WHERE _phase_name(phase) = 'forward' AND start_ns > 0
    GROUP BY ALL
),
starts AS (
    SELECT _place_kind(ordinal) AS kind, min(pass_ns) AS pass_ns, bool_or(peak_ns < pass_ns AND peak_bytes > pass_bytes) AS was_higher
    FROM first_passes
    LEFT JOIN _intervals USING (process_id, ordinal)
    GROUP BY ALL
)
SELECT
    kind, from_ns, greatest(to_ns, (SELECT max(last_seen_ns) FROM _processes SEMI JOIN _peaks USING (process_id) WHERE mode <> 'imported')) AS to_ns,
    CASE WHEN pass_ns - from_ns > r.to_ns - pass_ns AND was_higher IS NOT true AND (failed_ns < pass_ns) IS NOT true
        THEN pass_ns - (r.to_ns - pass_ns) // 30 - 1 END AS training_ns
FROM ranges r
LEFT JOIN starts USING (kind)
