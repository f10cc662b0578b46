-- What is live at each GPU's peak, largest first. On the CPU each process is taken at its own peak.
--
-- host           the machine
-- gpu_uuid       the physical GPU; NULL for the CPU, or if unknown
-- gpu_id         the GPU's number within this trace
-- device         the process's own name for the device
-- rank           the rank that holds the memory
-- process_id     its process
-- bytes          live bytes
-- blocks         live blocks
-- op             the outermost operator. This and the next five are NULL unless rows are grouped by them
-- module         the path in the model
-- category       what the memory is for
-- phase          when in a step it was allocated
-- file           the innermost source file of the user's
-- line           the line in that file
-- allocation_id  the block, when grouped by block
-- step           the step in which that block was allocated
-- owner          the parameter or buffer that the block is, or belongs to
-- ts_ns          the instant
-- exact          false if events around the instant are missing
WITH held AS (
    {held}
),
keyed AS (
    SELECT
        host, gpu_uuid, gpu_id, device, rank, process_id, bytes, blocks, ts_ns, exact,
        CASE WHEN list_contains($keys, 'block') THEN allocation_id END AS allocation_id,
        CASE WHEN list_contains($keys, 'block') THEN step END AS step,
        CASE WHEN list_contains($keys, 'block') THEN owner END AS owner,
        {parts/keys}
    FROM held
),
grouped AS (
    SELECT
        host, gpu_uuid, gpu_id, device, rank, process_id, sum(bytes) AS bytes, sum(blocks) AS blocks,
        op, module, category, phase, file, line, allocation_id, step, owner, ts_ns, exact
    FROM keyed
    GROUP BY ALL
)
SELECT *
FROM grouped
WHERE true
    AND bytes >= $min_bytes
    AND bytes <= $max_bytes
QUALIFY row_number() OVER (
    PARTITION BY host, _place(gpu_id, device),
        CASE WHEN $per_rank OR (gpu_id IS NULL AND $per_cpu_rank) THEN process_id END
    ORDER BY bytes DESC, file, line, op, module, category, phase, rank, allocation_id
) <= $most
ORDER BY bytes DESC, file, line, op, module, category, phase, rank, device, allocation_id
