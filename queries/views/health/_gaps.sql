-- The time ranges whose events were dropped, removed or damaged. The state is known at after_seq and at
-- until_seq, and not between. A gap at the end has no next file.
CREATE TABLE _gaps AS
WITH extents AS (
    SELECT process_id, file_id, first_seq, first_ns, last_seq, last_ns
    FROM _summary_extents
    WHERE source = 'events' AND first_seq IS NOT NULL
    UNION ALL
    -- The end of a process counts as one more file, which begins at the last event that is known to have happened.
    SELECT process_id, NULL, greatest(p.last_seq, max(e.last_seq)), _never(), NULL, NULL
    FROM _processes p
    LEFT JOIN _summary_extents e USING (process_id)
    GROUP BY process_id, p.last_seq
),
files AS (
    SELECT
        *,
        file_id IS NULL AS at_end,
        lag(last_seq, 1, 0) OVER in_order AS after_seq,
        lag(last_ns) OVER in_order AS after_ns,
        lag(file_id) OVER in_order AS after_file_id
    FROM extents
    WINDOW in_order AS (PARTITION BY process_id ORDER BY file_id NULLS LAST)
),
-- A block that is older than the recording takes a seq when it is found, but no event is missing.
found AS (
    SELECT file_id, count(DISTINCT allocation_id) AS blocks
    FROM (SELECT * FROM _summary_open_blocks UNION ALL SELECT * FROM _summary_frees)
    LEFT JOIN files USING (file_id)
    WHERE site_id = 0 AND allocation_id > after_seq AND allocation_id <= first_seq
    GROUP BY ALL
)
SELECT
    process_id, after_file_id, after_seq, if(at_end, _never(), first_seq) AS until_seq,
    coalesce(after_ns, started_ns, 0) AS start_ns, first_ns AS end_ns,
    first_seq - after_seq - coalesce(blocks, 0) AS missing_events, at_end
FROM files
LEFT JOIN found USING (file_id)
LEFT JOIN _processes USING (process_id)
WHERE missing_events > 0 AND CASE
    WHEN at_end THEN exit_state <> 'running' OR after_file_id IS NULL
    ELSE after_file_id IS NOT NULL OR mode IS DISTINCT FROM 'imported' OR truncated
END
