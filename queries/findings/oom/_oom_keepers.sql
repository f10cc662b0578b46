-- What kept the live memory at each OOM that has a heap scan, and how much of it only a traceback kept.
CREATE TABLE _oom_keepers AS
WITH paired AS (
    SELECT DISTINCT ON (c.process_id, census_id) oom_id, o.process_id, o.device, census_id
    FROM _raw_censuses c
    JOIN ooms o ON o.process_id = c.process_id AND o.ts_ns <= c.ts_ns
    WHERE reason = 'oom'
    ORDER BY c.process_id, census_id, o.ts_ns DESC
)
SELECT
    oom_id,
    list(keeper ORDER BY bytes DESC, name)[:3] AS keepers,
    coalesce(sum(bytes) FILTER (keeper.via = 'traceback'), 0)::BIGINT AS traceback_bytes
FROM paired
JOIN _keeper_totals USING (process_id, device, census_id)
GROUP BY oom_id
