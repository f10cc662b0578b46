-- One row per recorded process: how complete its part of the trace is.
CREATE TABLE trace_health AS
WITH files AS (
    SELECT
        process_id,
        count(*) FILTER (problem IS NOT NULL) AS unreadable,
        count(*) FILTER (problem = 'is damaged') AS corrupt,
        max(last_seq) AS last_seq
    FROM _summary_extents
    GROUP BY ALL
)
SELECT
    process_id, host, rank,
    mode,  -- how it was recorded: native, fallback or imported
    greatest(p.last_seq, f.last_seq) AS events,  -- how many events happened, whether or not they are in the trace
    dropped_events,  -- how many events the recorder dropped because it could not keep up
    coalesce(g.missing_events, 0) AS missing_events,  -- how many events are missing for any reason; see `gaps`
    truncated,  -- the size cap or a write error removed rows
    missing,  -- what was not recorded, each with the reason
    late_start,  -- torch was in use before recording began
    damaged_files + coalesce(if(exit_state = 'running', corrupt, unreadable), 0)
        AS damaged_files  -- how many of its facts and event files are cut short or fail their checksums
FROM _processes p
LEFT JOIN files f USING (process_id)
LEFT JOIN (SELECT process_id, sum(missing_events) AS missing_events FROM _gaps GROUP BY ALL) g USING (process_id)
ORDER BY process_id
