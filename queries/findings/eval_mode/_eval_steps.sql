-- For each process and device, the first step that trained in eval mode, recomputed nothing though earlier steps had,
-- and needed more than they did.
CREATE TABLE _eval_steps AS
WITH recomputed AS (
    SELECT process_id, site_id FROM _sites WHERE list_contains(origins, 'checkpoint') AND phase = 'forward'
),
stopped AS (
    SELECT process_id, device, max(last_step) AS last_step
    FROM site_stats
    SEMI JOIN recomputed USING (process_id, site_id)
    GROUP BY ALL
),
needs AS (
    SELECT process_id, device, step, peak_allocated_bytes AS bytes, peak_site_id AS site_id FROM steps
    UNION ALL SELECT process_id, device, step, allocated_bytes + requested_bytes, site_id FROM ooms
),
switched AS (
    SELECT process_id, device, min(step) AS step, arg_min(coalesce(new_name, module), (step, length(module))) AS module
    FROM _raw_modes
    JOIN stopped USING (process_id)
    LEFT JOIN _renamed_modules USING (process_id, module)
    WHERE NOT training AND step > last_step
    GROUP BY ALL
)
SELECT
    process_id, device, s.step, any_value(s.module) AS module,
    max(bytes) FILTER (n.step < s.step) AS usual_bytes,
    max(bytes) FILTER (n.step >= s.step) AS peak_bytes,
    peak_bytes - usual_bytes AS extra_bytes,
    arg_max(site_id, bytes) AS site_id
FROM switched s
JOIN needs n USING (process_id, device)
GROUP BY process_id, device, s.step
HAVING peak_bytes >= _eval_limits().rise * usual_bytes
