-- The rows of `holders`, totalled by call site, category and module.
-- Other columns are as in holders.
CREATE VIEW site_holders AS
SELECT
    moment_id, moment, process_id, host, rank, device, gpu_id, gpu_uuid, ts_ns, oom_id, exact,
    site_id, category, module, op, phase, file, line,
    sum(bytes)::BIGINT AS bytes,  -- the size of the live blocks
    count(*) AS blocks,  -- the number of live blocks
    max(bytes) AS largest_bytes,  -- the size of the largest block
    min(step) AS first_step,  -- the step in which the oldest block was allocated
    max(step) AS last_step  -- the step in which the newest block was allocated
FROM _live_and_deferred_blocks
WHERE NOT deferred
GROUP BY ALL
