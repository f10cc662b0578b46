-- The processes that exited without closing their trace, and not because another failed, with their host's memory.
-- A launcher ends the other ranks once one fails, and that looks the same as being killed.
WITH failure AS (
    SELECT
        min(last_seen_ns) FILTER (
            (role = 'rank' OR (role = 'parent' AND (does_work OR parent_process_id IS NULL)))
            AND (ending IN ('raised', 'timeout', 'interrupted') OR (ending = 'clean' AND exit_status > 0 AND NOT lost_child))
        ) AS raised_ns,
        -- Under torchrun, a rank that lost its peer can be named first: on another node, or within the same second.
        coalesce(bool_or(reported = 'an exception' OR (is_blamed AND ending <> 'lost_peer')), false)
            AS is_reported
    FROM _endings
),
usage AS (
    SELECT process_id, arg_max(coalesce(pss_bytes, rss_bytes), ts_ns) AS host_bytes FROM host_memory GROUP BY ALL
),
-- A DataLoader's worker writes nothing itself, but its rank raises when it dies.
dead AS (
    SELECT
        e.*, limit_bytes, last_used_bytes, host_bytes,
        ending = 'raised' AS is_worker,
        coalesce(oom_kill_ns >= last_seen_ns - $slack_ns, false)
            AND coalesce(reported, 'signal SIGKILL') = 'signal SIGKILL' AS oom_killed,
        process_id IN (
            SELECT process_id FROM _unmatched_calls WHERE op IS NOT NULL AND outcome IS DISTINCT FROM 'completed'
        ) AS was_waiting
    FROM _endings e
    LEFT JOIN _host_pressure USING (host)
    LEFT JOIN usage USING (process_id)
    WHERE does_work AND (ending = 'killed' OR regexp_matches(exit_message, '^DataLoader worker.*Killed'))
),
suspects AS (
    SELECT dead.*
    FROM dead, failure
    WHERE CASE
        WHEN is_worker THEN true
        WHEN is_reported THEN is_blamed AND coalesce(raised_ns > last_seen_ns - $slack_ns, true)
        ELSE coalesce(raised_ns > last_seen_ns + $slack_ns, true)
            OR (oom_killed AND NOT EXISTS (SELECT 1 FROM dead WHERE is_worker))
    END
    QUALIFY oom_killed = max(oom_killed) OVER ()
),
earliest AS (
    SELECT * FROM suspects QUALIFY last_seen_ns <= min(last_seen_ns) OVER () + $slack_ns
),
-- SIGTERM is what a launcher sends to the rest.
first_killed AS (
    SELECT *, coalesce(exit_status = -15, false) AS was_terminated
    FROM earliest
    QUALIFY was_terminated = min(was_terminated) OVER ()
)
SELECT process_id, host, rank, is_worker, oom_killed, reported, steps, last_seen_ns, host_bytes, last_used_bytes, limit_bytes
FROM first_killed
QUALIFY was_waiting = min(was_waiting) OVER ()
ORDER BY host_bytes DESC, rank
