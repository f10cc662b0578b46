-- The sites whose live memory keeps growing after warm-up, fastest first. They are those of the `leak` finding.
--
-- host              the machine
-- rank              the rank
-- process_id        its process
-- device            the process's own name for the device
-- gpu_uuid          the physical GPU
-- bytes             how much the site's live memory grew
-- blocks            by how many blocks
-- bytes_per_step    the slope; NULL without optimizer steps
-- bytes_per_second  the slope in time
-- first_step        the step from which growth was measured
-- last_step         the step up to which
-- op                the outermost operator
-- module            the path in the model
-- file              the innermost source file of the user's
-- line              the line that allocates, which need not be the line that keeps the reference
WITH growth AS (
    {growth}
),
selected AS (
    SELECT
        host, rank, process_id, device, gpu_uuid, growth_bytes, growth_blocks, bytes_per_step, bytes_per_second,
        first_step, last_step,
        {parts/keys}
    FROM growth
    LEFT JOIN (SELECT process_id, site_id, module_class, category FROM _sites) USING (process_id, site_id)
    WHERE true
        {parts/who}
        {parts/where}
        {parts/site}
),
grouped AS (
    SELECT
        host, rank, process_id, device, gpu_uuid, sum(growth_bytes) AS bytes, sum(growth_blocks) AS blocks,
        round(sum(bytes_per_step))::BIGINT AS bytes_per_step, round(sum(bytes_per_second))::BIGINT AS bytes_per_second,
        min(first_step) AS first_step, max(last_step) AS last_step, op, module, file, line
    FROM selected
    GROUP BY ALL
)
SELECT *
FROM grouped
WHERE true
    AND bytes >= $min_bytes
    AND bytes <= $max_bytes
ORDER BY bytes DESC, rank, file, line, op, module
LIMIT $limit
