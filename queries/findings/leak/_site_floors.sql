-- The least that a series of sites held in each window where that changed, beside the most that it held before.
CREATE TABLE _site_floors AS
WITH changes AS (
    SELECT
        process_id, device, series_id, window_id,
        floor_bytes - lag(floor_bytes, 1, 0) OVER own AS bytes,
        floor_blocks - lag(floor_blocks, 1, 0) OVER own AS blocks,
        greatest(allocations - lag(allocations, 1, 0) OVER own, 0) AS made,
        live_bytes - floor_bytes AS newest_bytes,
        live_blocks - floor_blocks AS newest_blocks
    FROM _raw_site_totals
    JOIN _site_series USING (process_id, site_id)
    WINDOW own AS (PARTITION BY process_id, device, site_id ORDER BY window_id)
    QUALIFY count(*) OVER (PARTITION BY process_id, device, series_id) >= 4
),
levels AS (
    SELECT
        process_id,
        _device_name(device) AS device,
        series_id AS site_id,
        window_id,
        (sum(sum(bytes)) OVER so_far)::BIGINT AS floor_bytes,
        (sum(sum(blocks)) OVER so_far)::BIGINT AS floor_blocks,
        (sum(sum(made)) OVER so_far)::BIGINT AS made,
        sum(newest_bytes)::BIGINT AS newest_bytes,
        sum(newest_blocks)::BIGINT AS newest_blocks
    FROM changes
    GROUP BY process_id, changes.device, series_id, window_id
    WINDOW so_far AS (PARTITION BY process_id, changes.device, series_id ORDER BY window_id)
)
SELECT
    l.*, stretch, position, last_position, ts_ns, step,
    coalesce(max(l.floor_bytes) OVER earlier, 0) AS most_bytes,
    coalesce(max(floor_blocks) OVER earlier, 0) AS most_blocks
FROM levels l
JOIN _stretches USING (process_id, device, window_id)
WINDOW earlier AS (PARTITION BY process_id, device, site_id ORDER BY window_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
