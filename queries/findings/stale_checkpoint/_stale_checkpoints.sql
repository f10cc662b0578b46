-- One row per process, device and torch.load call whose tensors outlasted the start of training without becoming
-- model or optimizer state. A checkpoint file differs from a data set by its tensors having the sizes of parameters.
CREATE TABLE _stale_checkpoints AS
WITH loading AS (
    SELECT process_id, site_id FROM _sites WHERE list_contains(origins, 'torch.load')
),
held AS (
    SELECT * FROM holders WHERE moment IN ('peak', 'end', 'oom') AND process_id IN (SELECT process_id FROM loading)
),
parameter_sizes AS (  -- in the same, half or double precision
    SELECT DISTINCT process_id, unnest([size, size * 2, size // 2]) AS size
    FROM (SELECT process_id, coalesce(requested_bytes, bytes) AS size FROM held WHERE category IN ('parameter', 'buffer'))
),
progress AS (
    SELECT process_id, max(step) AS last_step, max(end_ns) AS last_forward_ns FROM phases WHERE phase = 'forward' GROUP BY ALL
),
failed AS (
    SELECT process_id FROM ooms JOIN _oom_outcomes USING (oom_id) WHERE outcome = 'fatal' AND phase <> 'other'
),
stale AS (
    SELECT DISTINCT
        process_id, rank, device, site_id, file, line, allocation_id, bytes,
        coalesce(freed_step, last_step) - step AS steps,
        (process_id, coalesce(requested_bytes, bytes)) IN (SELECT (process_id, size) FROM parameter_sizes) AS fits_model
    FROM held
    SEMI JOIN loading USING (process_id, site_id)
    ANTI JOIN (FROM keepers WHERE 2 * read_bytes > bytes) USING (process_id, device, site_id, category)  -- steps use them
    LEFT JOIN progress USING (process_id)
    WHERE category IN ('loaded', 'unknown')
        AND (steps >= 1 OR (freed_ns IS NULL AND process_id IN (SELECT process_id FROM failed)))
),
model_sizes AS (
    SELECT process_id, max(bytes) AS parameter_bytes
    FROM (SELECT process_id, moment_id, sum(bytes) AS bytes FROM held WHERE category = 'parameter' GROUP BY ALL)
    GROUP BY ALL
)
SELECT
    process_id, rank, device, file, line,
    -- Until its first step, what the optimizer has adopted cannot be told from what is left over.
    least(sum(bytes), if(max(steps) >= 1, NULL, any_value(parameter_bytes)))::BIGINT AS stale_bytes,
    max(steps) AS steps,
    list_sort(list_distinct(list(site_id))) AS site_ids
FROM stale
JOIN model_sizes USING (process_id)
GROUP BY process_id, rank, device, file, line
HAVING sum(bytes) FILTER (fits_model) >= _stale_limits().fitting_share * sum(bytes)
    AND sum(bytes) >= greatest(_stale_limits().least_bytes, any_value(parameter_bytes) / _stale_limits().model_parts)
    AND (count(DISTINCT bytes) > 1 OR abs(sum(bytes) / any_value(parameter_bytes) - 1) < _stale_limits().whole_tolerance)
