-- Growing call sites that only keep pace with the work, as the latest batch does when batches get longer.
-- Such a call site replaces its blocks, and the rest of the iteration grows with it.
CREATE VIEW _growth_with_work AS
WITH replacing AS (FROM _growth JOIN _sites USING (process_id, site_id) WHERE replaces_blocks)
SELECT process_id, r.device, site_id, period
FROM phases p
JOIN replacing r USING (process_id)
WHERE period = 'steps' AND p.phase = 'backward' AND step BETWEEN greatest(first_step, 1) AND last_step
GROUP BY process_id, r.device, site_id, period, p.device
HAVING stddev_pop(allocated_bytes) > 0 AND corr(allocated_bytes, step) > _leak_limits().work_correlation
UNION
SELECT process_id, device, site_id, period
FROM _window_positions
JOIN replacing r USING (process_id, device, period)
WHERE period = 'tail' AND position BETWEEN first_position AND r.last_position
GROUP BY process_id, device, site_id, period, late_bytes
HAVING max(peak_bytes - floor_bytes) - max(peak_bytes - floor_bytes) FILTER (position <= middle_position)
    > _leak_limits().copy_factor * late_bytes
UNION
SELECT process_id, device, site_id, period
FROM replacing
WHERE period = 'tail' AND NOT adds_blocks AND NOT _concatenates(op) AND process_id IN (
    SELECT process_id FROM _merged_site_stats ANTI JOIN _growth USING (process_id, device, site_id)
    WHERE size_varies AND module IS NOT NULL
)
