-- One row per process, device and call site that keeps growing. `harmless_reason` says why that is no leak, if it is none.
CREATE TABLE _classified_growth AS
WITH levels AS (
    SELECT
        process_id, device,
        max(peak_bytes) AS peak_bytes,
        max(peak_bytes) FILTER (period = 'steps') AS training_peak_bytes
    FROM _window_positions
    GROUP BY ALL
),
explained AS (
    SELECT
        g.*, keeper,
        CASE
            -- Optimizer state comes with each parameter's first gradient, and a cuBLAS workspace with each new stream.
            WHEN lazy_blocks >= if(grows = 'blocks', growth_blocks, s.blocks) / 2 THEN 'first_use'
            WHEN purpose IS NOT NULL THEN purpose
            WHEN w.site_id IS NOT NULL THEN 'longer_batches'
            WHEN is_wasteful IS NOT true THEN task
        END AS reason,
        sum(growth_bytes) OVER (PARTITION BY process_id, device, period, reason) AS all_growth_bytes
    FROM _growth g
    LEFT JOIN _merged_site_stats s USING (process_id, device, site_id)
    LEFT JOIN _growing_keepers USING (process_id, device, site_id, period)
    LEFT JOIN _growth_with_work w USING (process_id, device, site_id, period)
    LEFT JOIN _growth_in_one_task USING (process_id, device, site_id, period)
    WHERE grows = 'blocks' OR growth_bytes >= 64 << 10
),
classified AS (
    SELECT
        *,
        grows = 'blocks' AND all_growth_bytes >= greatest(peak_bytes / 3, 16 << 20) AS is_large,
        -- The fewer the rises, the more they must weigh.
        CASE period
            WHEN 'steps' THEN rises >= 8 OR (separate_rises >= 4 AND all_growth_bytes >= 1 << 20) OR is_large
            ELSE (rises >= 8 AND (all_growth_bytes >= 1 << 20 OR growth_blocks >= 24)) OR (is_large AND growth_blocks >= 16)
        END AS is_steady,
        CASE
            WHEN reason IS NOT NULL THEN reason
            -- An evaluation may well keep its predictions, unless they come to decide how much memory the job needs.
            WHEN period = 'tail' AND (
                peak_bytes = training_peak_bytes
                OR all_growth_bytes < least(2 * training_peak_bytes, total_bytes * _leak_limits().evaluation_share)
            ) AND training_peak_bytes IS NOT NULL THEN 'evaluation'
            WHEN NOT is_steady THEN 'few_rises'
        END AS harmless_reason
    FROM explained
    JOIN levels USING (process_id, device)
    JOIN _devices USING (process_id, device)
)
SELECT
    process_id, host, rank, device, gpu_id, gpu_uuid, site_id, op, module, phase, file, line, builds_graph,
    grows, growth_bytes, growth_blocks, held_bytes, held_blocks, first_step, last_step, first_ns, last_ns,
    bytes_per_step, bytes_per_second, bytes_per_addition, separate_rises, keeper, harmless_reason
FROM classified
JOIN _sites USING (process_id, site_id)
WHERE is_steady OR grows = 'blocks'  -- a block of random size reaches a few new highs by chance
QUALIFY row_number() OVER (PARTITION BY process_id, device, site_id ORDER BY harmless_reason IS NOT NULL, period) = 1
