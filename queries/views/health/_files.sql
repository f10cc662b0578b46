-- What is known to follow each file.
CREATE TABLE _files AS
WITH files AS (
    SELECT
        e.* EXCLUDE (name, problem),
        source = 'events' AND file_id = max(file_id) OVER (PARTITION BY e.process_id, source) AS is_last
    FROM _useful_extents() e
)
SELECT
    f.*,
    is_last AND g.process_id IS NULL AS is_final,  -- nothing happened after it
    -- A process that said goodbye had written everything, so what it held at a break may have been freed.
    is_last AND (g.process_id IS NULL OR exit_state NOT IN ('clean', 'exception')) AS leaves_live,
    CASE WHEN g.process_id IS NOT NULL THEN last_ns WHEN is_last THEN nullif(ended_ns, _never()) END AS until_ns
FROM files f
LEFT JOIN _noted_gaps g ON g.after_file_id = f.file_id
LEFT JOIN _lifetimes l ON l.process_id = f.process_id
LEFT JOIN _processes p ON p.process_id = f.process_id
