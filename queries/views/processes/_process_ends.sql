-- When each process stopped holding memory, as far as the trace can tell.
CREATE TABLE _process_ends AS
SELECT
    process_id,
    if(exit_state = 'running' OR mode = 'imported', _never(), greatest(last_seen_ns, last_event_ns)) AS ended_ns,
    last_event_ns IS NOT NULL AS has_events
FROM _processes
LEFT JOIN (SELECT process_id, max(last_ns) AS last_event_ns FROM _summary_extents GROUP BY ALL) USING (process_id)
