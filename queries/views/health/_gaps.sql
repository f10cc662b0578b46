-- Stretches whose events were dropped, removed or damaged. The state is known at after_seq and at
-- until_seq, and not between. A gap at the end has no next file.
CREATE TABLE _gaps AS
WITH files AS (
    SELECT
        *,
        lag(last_seq, 1, 0) OVER in_order AS after_seq,
        lag(last_ns) OVER in_order AS after_ns,
        lag(file_id) OVER in_order AS after_file_id
    FROM _summary_extents
    WHERE source = 'events' AND first_seq IS NOT NULL
    WINDOW in_order AS (PARTITION BY process_id ORDER BY file_id)
),
-- A block that is older than the recording takes a seq when it is found, but no event is missing.
found AS (
    SELECT file_id, count(DISTINCT allocation_id) AS blocks
    FROM (SELECT * FROM _summary_closing UNION ALL SELECT * FROM _summary_frees)
    LEFT JOIN files USING (file_id)
    WHERE site_id = 0 AND allocation_id > after_seq AND allocation_id <= first_seq
    GROUP BY ALL
),
ends AS (
    SELECT
        process_id,
        max(last_seq) AS any_seq,
        coalesce(max(last_seq) FILTER (source = 'events'), 0) AS after_seq,
        max(last_ns) FILTER (source = 'events') AS after_ns,
        max(file_id) FILTER (source = 'events' AND last_seq IS NOT NULL) AS after_file_id
    FROM _summary_extents
    GROUP BY ALL
)
SELECT
    process_id, after_file_id, after_seq, first_seq AS until_seq,
    coalesce(after_ns, started_ns, 0) AS start_ns, first_ns AS end_ns,
    first_seq - after_seq - coalesce(blocks, 0) AS missing_events, false AS at_end
FROM files
LEFT JOIN found USING (file_id)
LEFT JOIN (SELECT process_id, started_ns, mode, truncated FROM _processes) USING (process_id)
WHERE missing_events > 0 AND (after_file_id IS NOT NULL OR mode IS DISTINCT FROM 'imported' OR truncated)
UNION ALL
SELECT
    process_id, after_file_id, coalesce(after_seq, 0), _never(),
    coalesce(after_ns, started_ns, 0), _never(),
    greatest(last_seq, any_seq) - coalesce(after_seq, 0) AS missing_events, true
FROM _processes
LEFT JOIN ends USING (process_id)
WHERE missing_events > 0 AND (exit_state <> 'running' OR after_file_id IS NULL);

-- The event files, and those peak and OOM checkpoints that lie in gaps and so add something to them.
CREATE MACRO _useful_extents() AS TABLE
FROM _summary_extents e
WHERE first_seq IS NOT NULL AND (source = 'events' OR EXISTS (
    FROM _noted_gaps WHERE process_id = e.process_id AND after_seq < e.first_seq AND e.first_seq < until_seq
))
