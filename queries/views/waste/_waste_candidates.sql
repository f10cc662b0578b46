-- The blocks that are live at each `_waste_moments`, and the request that failed there, which has no allocation_id.
CREATE TABLE _waste_candidates AS
WITH blocks AS (
    SELECT process_id, device, allocation_id, site_id, bytes, requested_bytes, category, step, module
    FROM _live_and_deferred_blocks
    WHERE moment_id IN (SELECT moment_id FROM _waste_moments) AND NOT deferred
    UNION ALL BY NAME
    SELECT process_id, device, site_id, requested_bytes AS bytes, requested_bytes, step FROM _waste_moments WHERE requested_bytes > 0
),
site_ends AS (
    SELECT process_id, device, site_id, max(last_step) AS site_last_step FROM site_stats GROUP BY ALL
)
SELECT
    b.* REPLACE (coalesce(b.category, s.category) AS category, coalesce(b.module, s.module) AS module),
    s.op, s.phase, s.file, s.line, s.stack_id, site_last_step,
    allocation_id = max(allocation_id) OVER (PARTITION BY process_id, device, s.stack_id, s.op, s.phase) AS is_latest,
    -- A model that has never run has no labels.
    coalesce(b.category IN ('parameter', 'buffer') OR list_contains(origins, 'module.to') OR stack_id IN (FROM _model_building_stacks), false) AS is_weight
FROM blocks b
JOIN _sites s USING (process_id, site_id)
LEFT JOIN site_ends USING (process_id, device, site_id)
