-- One row per process, device and call site that keeps growing, with the verdict on its owner.
CREATE TABLE _classified_growth AS
SELECT *
FROM _growing_sites
JOIN _growth_verdicts USING (process_id, device, period, owner)
QUALIFY row_number() OVER (PARTITION BY process_id, device, site_id ORDER BY NOT _is_leak(harmless_reason), period) = 1
