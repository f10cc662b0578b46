-- The growing call sites for which a heap scan found what keeps them alive, and the purpose which that shows, if any.
CREATE TABLE _growing_keepers AS
WITH building AS (
    SELECT process_id, first_ns, last_ns, blocks
    FROM _merged_site_stats
    JOIN _sites USING (process_id, site_id)
    SEMI JOIN _model_building_stacks USING (stack_id)
    WHERE process_id IN (SELECT process_id FROM _growth)
)
SELECT
    process_id, device, site_id, period, keeper,
    CASE
        WHEN keeper.via IN ('traceback', 'cycle') THEN NULL
        -- Models in an lru_cache are a leak, however few it holds.
        WHEN keeper.is_model_state THEN CASE
            WHEN keeper.kind = 'lru_cache' OR NOT keeper.is_users THEN NULL
            WHEN keeper.kind IS NULL OR keeper.name LIKE '%param_groups%' THEN 'growing_model'
            ELSE 'one_for_each_model'
        END
        WHEN keeper.bytes / keeper.entries * (keeper.limit - keeper.entries) <= coalesce(free_bytes, _never()) THEN 'bounded'
        WHEN regexp_matches(keeper.name, '^([\w.]+\.)?forward\(\): ') THEN 'one_pass'
        WHEN keeper.is_users AND keeper.kind <> 'lru_cache' AND NOT keeper.has_graph AND separate_rises >= rises / 2 AND rises <= (
            SELECT min(blocks) FROM building b
            WHERE b.process_id = g.process_id AND b.first_ns < g.first_ns AND b.last_ns > g.middle_ns
        ) THEN 'one_for_each_model'
    END AS purpose,
    keeper.via = 'view' AND keeper.kind IS NOT NULL AND keeper.shown_share < 1 - _leak_limits().hidden_share AS is_wasteful
FROM _growth g
JOIN _site_keepers USING (process_id, device, site_id)
LEFT JOIN _free_memory USING (process_id, device)
