-- Whether each OOM ended its process, or the job. Only the last of a process can have.
CREATE TABLE _oom_outcomes AS
WITH progress AS (
    SELECT process_id, device, max(last_ns) AS last_allocation_ns FROM site_stats GROUP BY ALL
),
-- A worker of a Pool or of Ray lives on, and its exception ends the process that it works for.
relayed AS (
    SELECT min(last_seen_ns) AS relayed_ns
    FROM _processes
    ANTI JOIN ooms USING (process_id)
    WHERE contains(exit_type, 'OutOfMemoryError') AND contains(exit_message, 'CUDA out of memory')
)
SELECT
    oom_id,
    CASE
        WHEN oom_id < max(oom_id) OVER (PARTITION BY process_id) THEN 'survived'
        WHEN ts_ns BETWEEN relayed_ns - _oom_limits().handler_ns AND relayed_ns THEN 'fatal'
        WHEN exit_state IN ('clean', 'stopped') AND exit_status IS NULL THEN 'survived'
        WHEN exit_type = 'OutOfMemoryError' OR regexp_matches(exit_message, '(CUDA|HIP) out of memory') THEN 'fatal'
        WHEN requester IS NOT NULL AND regexp_matches(exit_message, '(?i)out.of.memory|alloc') THEN 'fatal'
        WHEN last_allocation_ns > ts_ns THEN 'survived'
        WHEN exit_state IN ('exception', 'clean') AND last_seen_ns - ts_ns < _oom_limits().handler_ns THEN 'fatal'
        WHEN exit_state IN ('exception', 'clean') THEN 'survived'
        ELSE 'unknown'
    END AS outcome
FROM ooms
LEFT JOIN _processes USING (process_id)
LEFT JOIN progress USING (process_id, device)
CROSS JOIN relayed
