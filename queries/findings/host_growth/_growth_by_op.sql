-- Whether an op on the CPU can keep a compiled kernel or a plan for each shape of its inputs.
CREATE MACRO _caches_by_shape(op) AS coalesce(regexp_matches(op, '(?i)conv(\d|olution|_)|mkldnn|linear|mm$|matmul|lstm|fft'), false);

-- The processes whose host memory outside tensors reaches new highs all through their work, with the op in which, or
-- before which, it grew most. The job itself records each new high, so this needs no samples and shows in a short run.
CREATE TABLE _growth_by_op AS
WITH spans AS (
    SELECT
        process_id, by_step, first_forward_ns, last_forward_ns, ts_ns AS until_ns,
        if(by_step, step, seq) AS position,
        lag(ts_ns) OVER own AS from_ns, lag(position) OVER own AS from_position
    FROM (SELECT DISTINCT process_id, ts_ns, step, seq, at_step FROM windows)
    JOIN (SELECT process_id, by_step FROM _after_warm_up) USING (process_id)
    LEFT JOIN _activity USING (process_id)
    WHERE at_step = by_step
    WINDOW own AS (PARTITION BY process_id ORDER BY ts_ns)
    QUALIFY from_position >= if(by_step, _growth_limits().first_step, _growth_limits().warm_up_share * max(seq) OVER (PARTITION BY process_id))
),
parts AS (
    SELECT process_id, by_step, min(from_ns) AS from_ns, max(until_ns) AS until_ns, sum(position - from_position) AS length
    FROM (
        SELECT *, ntile(_growth_limits().rise_parts) OVER (PARTITION BY process_id ORDER BY until_ns) AS part
        FROM spans
        WHERE by_step OR from_ns BETWEEN first_forward_ns AND last_forward_ns IS NOT false
    )
    GROUP BY process_id, by_step, part
),
rises AS (
    SELECT p.*, site_id, in_op, coalesce(bytes, 0) AS bytes
    FROM parts p
    LEFT JOIN _raw_host_rises r ON r.process_id = p.process_id AND r.ts_ns > from_ns AND r.ts_ns <= until_ns
),
trends AS (
    SELECT
        process_id, by_step, sum(bytes)::BIGINT AS growth_bytes,
        (growth_bytes / if(by_step, sum(length), (max(until_ns) - min(from_ns)) / 1e9))::BIGINT AS rate_bytes,
        max(from_ns) AS last_from_ns, max(until_ns) AS last_until_ns
    FROM (SELECT process_id, by_step, from_ns, until_ns, length, sum(bytes) AS bytes FROM rises GROUP BY ALL)
    GROUP BY process_id, by_step
    HAVING count(*) = _growth_limits().rise_parts AND growth_bytes >= _growth_limits().least_bytes
        AND min(bytes / length) >= _growth_limits().least_slope_share * growth_bytes / sum(length)
),
ops AS (
    SELECT process_id, in_op, op, file, line, sum(bytes) AS bytes
    FROM rises
    JOIN _sites USING (process_id, site_id)
    GROUP BY ALL
)
SELECT DISTINCT ON (process_id)
    t.* EXCLUDE (last_from_ns, last_until_ns), in_op, op, file, line,
    -- A cache's small entries keep malloc from reusing freed tensors, so most of what it costs shows under other ops.
    in_op AND _caches_by_shape(op) AND bytes >= _growth_limits().cache_share * growth_bytes AS is_cache
FROM trends t
LEFT JOIN ops USING (process_id)
LEFT JOIN _activity USING (process_id)
-- A job that runs no model may be loading one, or a dataset. And freed tensors that malloc keeps are new highs too:
-- samples say how much of them it kept only if one is from the last part, since it can have given them back by the end.
WHERE (is_cache OR first_forward_ns IS NOT NULL) AND growth_bytes >= least(
    (SELECT _growth_limits().most_kept_factor * coalesce(max(peak_bytes), 0) FROM windows w WHERE w.process_id = t.process_id AND device = 'cpu'),
    (
        SELECT if(bool_or(ts_ns BETWEEN last_from_ns AND last_until_ns), _growth_limits().least_bytes + max(malloc_free_bytes), NULL)
        FROM host_memory h
        WHERE h.process_id = t.process_id AND malloc_free_bytes IS NOT NULL
    )
)
ORDER BY process_id, is_cache DESC, bytes DESC, file, line, op
