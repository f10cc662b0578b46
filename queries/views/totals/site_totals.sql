-- The minimum memory that a call site held during a window (see `windows`). There is a row only where that differs from
-- its previous window, so a call site that leaks has many rows and one that frees everything has none.
-- Other columns are as in windows.
CREATE VIEW site_totals AS
SELECT
    t.process_id, host, rank, d.device, gpu_id, gpu_uuid,
    t.window_id,
    _time(ts_ns) AS ts_ns,
    _known(step) AS step,
    nullif(site_id, 0) AS site_id,  -- the call site; see `sites`
    t.floor_bytes,  -- the minimum size of its live blocks during the window
    floor_blocks,  -- the minimum number of its live blocks during the window
    t.live_bytes,  -- the size of its live blocks at the window's end
    live_blocks,  -- the number of its live blocks at the window's end
    allocations  -- how many blocks it has allocated so far
FROM _raw_site_totals t
LEFT JOIN _raw_windows w USING (process_id, window_id, device)
LEFT JOIN _devices d ON d.process_id = t.process_id AND d.ordinal = t.device
