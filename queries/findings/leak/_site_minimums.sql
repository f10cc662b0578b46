-- The minimum that a call site held in each window in which that changed, beside its highest earlier minimum.
CREATE TABLE _site_minimums AS
WITH changes AS (
    SELECT
        process_id, device, merged_id, window_id,
        floor_bytes - lag(floor_bytes, 1, 0) OVER own AS bytes,
        floor_blocks - lag(floor_blocks, 1, 0) OVER own AS blocks,
        greatest(allocations - lag(allocations, 1, 0) OVER own, 0) AS made,
        live_bytes - floor_bytes AS newest_bytes,
        live_blocks - floor_blocks AS newest_blocks
    FROM _raw_site_totals
    JOIN _merged_sites USING (process_id, site_id)
    WINDOW own AS (PARTITION BY process_id, device, site_id ORDER BY window_id)
    QUALIFY count(*) OVER (PARTITION BY process_id, device, merged_id) >= _leak_limits().least_rises
),
levels AS (
    SELECT
        process_id,
        _device_name(device) AS device,
        merged_id AS site_id,
        window_id,
        (sum(sum(bytes)) OVER so_far)::BIGINT AS minimum_bytes,
        (sum(sum(blocks)) OVER so_far)::BIGINT AS minimum_blocks,
        (sum(sum(made)) OVER so_far)::BIGINT AS made,
        sum(newest_bytes)::BIGINT AS newest_bytes,
        sum(newest_blocks)::BIGINT AS newest_blocks
    FROM changes
    GROUP BY process_id, changes.device, merged_id, window_id
    WINDOW so_far AS (PARTITION BY process_id, changes.device, merged_id ORDER BY window_id)
)
SELECT
    l.*, period, position, last_position, ts_ns, step,
    coalesce(max(minimum_bytes) OVER earlier, 0) AS most_bytes,
    coalesce(max(minimum_blocks) OVER earlier, 0) AS most_blocks
FROM levels l
JOIN _window_positions USING (process_id, device, window_id)
WINDOW earlier AS (PARTITION BY process_id, device, site_id ORDER BY window_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
