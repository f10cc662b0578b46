-- The least that a site held during a window. There is a row only where that differs from the site's previous
-- window, so a site that leaks has many rows and one that gives everything back has none.
-- Other columns are as in windows.
CREATE VIEW site_totals AS
SELECT
    t.process_id, host, rank, d.device, gpu_id, gpu_uuid,
    t.window_id,
    _time(ts_ns) AS ts_ns,
    _known(step) AS step,
    nullif(site_id, 0) AS site_id,  -- see `sites`
    t.floor_bytes,  -- the least that the site held
    floor_blocks,  -- the fewest blocks
    t.live_bytes,  -- held at the window's end
    live_blocks,  -- blocks at its end
    allocations  -- how many it has made so far
FROM _raw_site_totals t
LEFT JOIN _raw_windows w USING (process_id, window_id, device)
LEFT JOIN _devices d ON d.process_id = t.process_id AND d.ordinal = t.device
