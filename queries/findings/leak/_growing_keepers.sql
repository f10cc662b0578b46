-- The growing sites that a census found a keeper for, and the purpose that the keeper shows, if any.
CREATE TABLE _growing_keepers AS
SELECT DISTINCT
    process_id, device, site_id, keeper,
    CASE
        WHEN keeper.via IN ('traceback', 'cycle') THEN NULL
        -- A cache is no place for models, however few it takes.
        WHEN keeper.is_model_state THEN CASE
            WHEN keeper.kind = 'lru_cache' OR NOT keeper.is_users THEN NULL
            WHEN keeper.kind IS NULL OR keeper.name LIKE '%param_groups%' THEN 'growing model'
            ELSE 'kept models'
        END
        WHEN keeper.bytes / keeper.entries * (keeper.limit - keeper.entries) <= coalesce(room_bytes, _never()) THEN 'filling'
        WHEN regexp_matches(keeper.name, '^([\w.]+\.)?forward\(\): ') THEN 'running pass'
    END AS purpose,
    keeper.via = 'view' AND keeper.kind IS NOT NULL AND keeper.shown_share < 1 - _leak_limits().hidden_share AS is_wasteful
FROM _growth
JOIN _site_keepers USING (process_id, device, site_id)
LEFT JOIN _room USING (process_id, device)
