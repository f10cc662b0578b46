-- The blocks at each process's peak that need not have been there for long, and why they were.
CREATE VIEW _spike_blocks AS
WITH held AS (
    SELECT
        moment_id, process_id, device, gpu_id, allocation_id, site_id, op, phase, category, file, line, step, freed_ns, bytes,
        coalesce(requested_bytes, bytes) AS size
    FROM _live_and_deferred_blocks
    WHERE moment = 'peak' AND device <> 'pinned' AND NOT deferred
),
lifetimes AS (
    SELECT DISTINCT process_id, allocation_id, true AS is_brief
    FROM _summary_frees
    WHERE seq - allocation_id <= _spike_limits().brief_events
),
typical AS (
    SELECT process_id, device, site_id, sum(bytes) / sum(blocks) AS mean_bytes
    FROM site_stats
    WHERE op LIKE '%conv%'
    GROUP BY ALL
),
moving AS (
    SELECT (process_id, site_id) FROM _sites WHERE list_contains(origins, 'module.to')
),
autotuning AS (
    SELECT process_id FROM facts WHERE key = 'allocator' AND (value::JSON ->> 'cudnn_benchmark') = 'true'
)
SELECT
    h.*,
    CASE
        WHEN category NOT IN ('temporary', 'activation', 'kv_cache', 'loaded', 'unknown') THEN NULL
        WHEN gpu_id IS NOT NULL AND freed_ns < first_forward_ns AND (process_id, site_id) IN (FROM moving) THEN 'loading'
        WHEN phase = 'optimizer' THEN if(category = 'temporary', 'optimizer', NULL)
        WHEN category = 'temporary' AND op LIKE '%conv%' AND gpu_id IS NOT NULL AND bytes > 2 * mean_bytes
            AND process_id IN (SELECT process_id FROM autotuning) THEN 'autotuning'
        WHEN _is_cast(op) AND (moment_id, size) IN (SELECT (moment_id, 2 * size) FROM _forward_sizes) THEN 'upcast'
        WHEN is_brief OR (category = 'temporary' AND freed_ns IS NOT NULL) THEN 'short_lived'
    END AS cause
FROM held h
LEFT JOIN lifetimes USING (process_id, allocation_id)
LEFT JOIN _activity USING (process_id)
LEFT JOIN typical USING (process_id, device, site_id)
