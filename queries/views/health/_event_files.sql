-- The event files, and those `peak` and `oom` files that lie in gaps and so add something to them. The columns say
-- what is known to follow each file.
CREATE TABLE _event_files AS
WITH files AS (
    SELECT
        * EXCLUDE (name, problem),
        source = 'events' AND file_id = max(file_id) OVER (PARTITION BY process_id, source) AS is_last
    FROM _summary_extents e
    WHERE first_seq IS NOT NULL AND (source = 'events' OR EXISTS (
        FROM _gaps WHERE process_id = e.process_id AND after_seq < e.first_seq AND e.first_seq < until_seq
    ))
)
SELECT
    f.*,
    is_last AND g.process_id IS NULL AS is_final,  -- nothing happened after it
    -- A process that closed its trace had written everything, so the blocks that it had at a gap may have been freed.
    is_last AND (g.process_id IS NULL OR exit_state NOT IN ('clean', 'exception', 'stopped')) AS leaves_live,
    CASE WHEN g.process_id IS NOT NULL THEN last_ns WHEN is_last THEN nullif(ended_ns, _never()) END AS until_ns
FROM files f
LEFT JOIN _gaps g ON g.after_file_id = f.file_id
LEFT JOIN _process_ends l ON l.process_id = f.process_id
LEFT JOIN _processes p ON p.process_id = f.process_id
