-- One row per process, device and point in time at which `holders` lists the live blocks.
-- Computed again for the points in time that Database.at chooses.
CREATE TABLE moments AS
WITH totals AS (
    SELECT moment_id, sum(bytes) AS allocated_bytes, count(*) AS blocks
    FROM _moment_blocks
    WHERE NOT deferred
    GROUP BY moment_id
)
SELECT
    moment_id,  -- identifies the row of `moments`
    moment,  -- peak (the process's own), gpu_peak (of all processes on the GPU), oom (a process's first and last 8) or end
    process_id, host, rank, device, gpu_id, gpu_uuid,
    _time(ts_ns) AS ts_ns,  -- the point in time
    seq,  -- the number of the process's last event by then, if the point in time is one of its events
    oom_id,  -- see `ooms`
    coalesce(allocated_bytes, 0) AS allocated_bytes,  -- the size of the live blocks
    coalesce(blocks, 0) AS blocks,  -- the number of live blocks
    exact  -- false if events are missing at that time, so that only the blocks which outlived the gap are known
FROM _moments
LEFT JOIN _devices USING (process_id, ordinal)
LEFT JOIN totals USING (moment_id)
ORDER BY moment_id
