-- One row per process, device, period and `owner` of growth: a keeper, or a line where no heap scan names one.
-- It is a leak unless it has a `harmless_reason`. `too_slow` is a leak too, but one that cannot matter.
CREATE TABLE _growth_verdicts AS
WITH owners AS (
    SELECT
        process_id, device, period, owner,
        arg_max(keeper, keeper.bytes) AS keeper,
        sum(growth_bytes) AS bytes, sum(growth_blocks) AS blocks, max(rises) AS rises, bool_or(is_periodic) AS is_periodic,
        min(first_ns) AS first_ns, min(middle_ns) AS middle_ns, bool_or(builds_graph) AS builds_graph,
        min(block_limit) AS block_limit, min(block_limit) * bytes / nullif(blocks, 0) AS limit_bytes,
        if(sum(growth_bytes) FILTER (task IS NOT NULL) > bytes / 2, arg_max(task, growth_bytes), NULL) AS task,
        sum(coalesce(bytes_per_step * _leak_limits().longest_run_steps, bytes_per_addition * _leak_limits().longest_run_additions))
            AS long_run_bytes
    FROM _growing_sites
    GROUP BY process_id, device, period, owner
),
levels AS (
    SELECT process_id, device, max(peak_bytes) AS peak_bytes, max(peak_bytes) FILTER (period = 'steps') AS training_peak_bytes
    FROM _window_positions
    GROUP BY ALL
),
weighed AS (
    SELECT
        *,
        -- Lines with no keeper may all have the same one, as those of an autograd graph do.
        sum(bytes) OVER (PARTITION BY process_id, device, period, keeper.name, task) AS weight,
        rises >= _leak_limits().enough_rises AS is_frequent,
        weight >= _leak_limits().least_bytes AS is_sizable,
        is_sizable AND blocks > 0 AND weight >= _leak_limits().large_share * peak_bytes AS is_large,
        CASE period
            WHEN 'steps' THEN is_frequent OR is_large OR (is_periodic AND is_sizable)
            ELSE (is_frequent AND (is_sizable OR blocks >= _leak_limits().many_small_blocks))
                OR (is_large AND blocks >= _leak_limits().many_blocks)
        END AS is_steady,
        -- What would be free if nothing grew, so that no keeper is judged by another's growth.
        least(limit_bytes, greatest(f.free_bytes + sum(bytes) OVER (PARTITION BY process_id, device), _leak_limits().least_free_bytes))
            AS available_bytes,
        least(f.free_bytes, limit_bytes - least(bytes, limit_bytes))::BIGINT AS left_bytes,
        sum(long_run_bytes) OVER (PARTITION BY host, gpu_id, period, owner) AS all_long_run_bytes,
        CASE
            WHEN keeper.via IN ('traceback', 'cycle') THEN NULL
            -- Models in an lru_cache are a leak, however few it holds.
            WHEN keeper.is_model_state THEN CASE
                WHEN keeper.kind = 'lru_cache' OR NOT keeper.is_users THEN NULL
                WHEN keeper.kind IS NULL OR keeper.name LIKE '%param_groups%' THEN 'growing_model'
                ELSE 'one_for_each_model'
            END
            WHEN keeper.bytes / keeper.entries * (keeper.limit - keeper.entries) <= coalesce(left_bytes, _never()) THEN 'bounded'
            WHEN regexp_matches(keeper.name, '^([\w.]+\.)?forward\(\): ') THEN 'one_pass'
            -- The graph that backward was running through when the job ended.
            WHEN keeper.has_graph AND keeper.name LIKE '<%' AND period <> 'steps'
                AND o.process_id IN (SELECT process_id FROM ooms WHERE phase = 'backward') THEN 'one_pass'
            WHEN is_periodic AND keeper.is_users AND keeper.kind <> 'lru_cache' AND NOT keeper.has_graph AND rises <= (
                SELECT min(b.blocks) FROM _merged_site_stats b SEMI JOIN _model_building_stacks USING (stack_id)
                WHERE b.process_id = o.process_id AND b.first_ns < o.first_ns AND b.last_ns > o.middle_ns
            ) THEN 'one_for_each_model'
        END AS purpose
    FROM owners o
    JOIN levels USING (process_id, device)
    JOIN _devices USING (process_id, device)
    LEFT JOIN _free_memory f USING (process_id, device)
)
SELECT
    process_id, host, rank, device, gpu_id, gpu_uuid, period, owner, left_bytes AS free_bytes,
    CASE
        WHEN task = 'first_use' THEN task
        WHEN purpose IS NOT NULL THEN purpose
        WHEN blocks >= _leak_limits().large_share * block_limit THEN NULL
        WHEN task IS NOT NULL THEN task
        -- An evaluation may well keep its predictions, unless they come to decide how much memory the job needs.
        WHEN period = 'tail' AND training_peak_bytes IS NOT NULL AND (peak_bytes = training_peak_bytes OR weight < least(
            _leak_limits().evaluation_factor * training_peak_bytes, _leak_limits().large_share * total_bytes
        )) THEN 'evaluation'
        WHEN NOT is_steady THEN 'few_rises'
        -- A graph also keeps its nodes, in host memory, and a CUDA graph keeps its private pool.
        WHEN keeper.has_graph OR (builds_graph AND process_id IN (SELECT process_id FROM _host_growth WHERE measure = 'heap'))
            OR (process_id, device) IN (SELECT (process_id, device) FROM _private_pools) THEN NULL
        WHEN all_long_run_bytes < available_bytes OR bytes < _leak_limits().noise_bytes THEN 'too_slow'
    END AS harmless_reason
FROM weighed
WHERE is_steady OR blocks > 0  -- a block of random size reaches a few new highs by chance
