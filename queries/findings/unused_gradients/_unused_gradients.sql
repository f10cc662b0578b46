-- For each process and device, the gradients of parameters that no optimizer has, when they took the most.
CREATE TABLE _unused_gradients AS
WITH idle AS (
    SELECT process_id, name AS owner
    FROM (SELECT process_id, unnest(arg_max(owner_ids, ts_ns)) AS owner_id FROM _raw_idle_parameters GROUP BY process_id)
    JOIN _owners USING (process_id, owner_id)
),
held AS (
    SELECT
        process_id, rank, device, moment_id,
        sum(bytes)::BIGINT AS gradient_bytes,
        list(DISTINCT owner ORDER BY owner) AS owners,
        list(DISTINCT site_id ORDER BY site_id) AS site_ids,
        arg_max({'file': file, 'line': line, 'op': op}, (bytes, site_id)) AS origin
    FROM _live_and_deferred_blocks
    SEMI JOIN idle USING (process_id, owner)
    WHERE category = 'gradient' AND NOT deferred
    GROUP BY ALL
)
SELECT DISTINCT ON (process_id, device) process_id, rank, device, gradient_bytes, peak_bytes, owners, site_ids, origin.*
FROM held
JOIN (SELECT process_id, device, peak_bytes FROM _peaks) USING (process_id, device)
WHERE gradient_bytes >= greatest(_gradient_limits().least_bytes, peak_bytes / _gradient_limits().peak_parts)
ORDER BY process_id, device, gradient_bytes DESC, moment_id
