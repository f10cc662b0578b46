-- The processes whose host memory rises steadily outside tensors, after warm-up, by each way of measuring it.
--
-- `heap` is what malloc has handed out. `freed` is what it has been given back and keeps. `private` also sees
-- Python's small objects, but means little in a process that shares its pages with forked workers.
CREATE TABLE _host_growth AS
WITH samples AS (
    SELECT
        m.*,
        by_step,
        if(by_step, step, ts_ns / 1e9) AS position,
        -- A sample from the middle of a step finds the freed memory in use again.
        min(malloc_used_bytes) OVER (PARTITION BY m.process_id ORDER BY ts_ns ROWS BETWEEN 4 PRECEDING AND 4 FOLLOWING)
            AS settled_used_bytes,
        -- A sample taken while the job ran no op lacks malloc's figures, and cannot be set beside those that have them.
        count(malloc_free_bytes) OVER (PARTITION BY m.process_id) > 0 AS knows_malloc,
        m.process_id IN (SELECT parent_process_id FROM _loader_workers) AS has_workers
    FROM host_memory m
    JOIN _after_warm_up w ON w.process_id = if(role = 'loader_worker', parent_process_id, m.process_id)
    WHERE ts_ns BETWEEN from_ns AND until_ns
),
measures AS (
    SELECT
        process_id, by_step, position, ts_ns, rss_bytes, malloc_free_bytes,
        unnest(['heap', 'freed', 'private']) AS measure,
        unnest([
            malloc_used_bytes - tensor_bytes,
            rss_bytes - settled_used_bytes,
            CASE
                WHEN role = 'loader_worker' THEN private_bytes
                WHEN NOT has_workers THEN private_bytes - tensor_bytes - if(knows_malloc, malloc_free_bytes, 0)
            END
        ]) AS bytes
    FROM samples
),
parts AS (
    SELECT
        process_id, measure, by_step, part,
        avg(position) AS position, avg(bytes) AS bytes, avg(rss_bytes) AS rss_bytes, max(malloc_free_bytes) AS free_bytes
    FROM (SELECT *, ntile(_growth_limits().parts) OVER (PARTITION BY process_id, measure ORDER BY ts_ns) AS part
        FROM measures WHERE bytes IS NOT NULL)
    GROUP BY ALL
),
slopes AS (
    SELECT *, (bytes - lag(bytes) OVER own) / nullif(position - lag(position) OVER own, 0) AS slope
    FROM parts
    WINDOW own AS (PARTITION BY process_id, measure ORDER BY part)
)
SELECT
    process_id, measure, by_step,
    (arg_max(bytes, part) - arg_min(bytes, part))::BIGINT AS growth_bytes,
    (growth_bytes / nullif(max(position) - min(position), 0))::BIGINT AS rate_bytes  -- for each step, or else second
FROM slopes
GROUP BY process_id, measure, by_step
HAVING count(slope) >= 2
    AND growth_bytes >= if(by_step, _growth_limits().least_bytes, _growth_limits().least_stepless_bytes)
    AND min(slope) >= _growth_limits().least_slope_share * rate_bytes
    AND arg_max(rss_bytes, part) - arg_min(rss_bytes, part) >= growth_bytes / 2
    AND (measure <> 'freed' OR (
        max(free_bytes) - arg_min(free_bytes, part) >= growth_bytes / 2
        AND growth_bytes >= (SELECT usual_bytes FROM _usually_kept_by_malloc u WHERE u.process_id = slopes.process_id)
    ))
