-- One row per process, device and site that keeps growing for no good reason.
CREATE TABLE _leaks AS
WITH levels AS (
    SELECT
        process_id, device,
        max(peak_bytes) AS peak_bytes,
        coalesce(max(peak_bytes) FILTER (stretch = 'steps'), 0) AS training_peak_bytes
    FROM _stretches
    GROUP BY ALL
),
sizeable AS (
    SELECT *, sum(growth_bytes) OVER (PARTITION BY process_id, device, stretch) AS all_growth_bytes
    FROM _growth g
    ANTI JOIN (FROM _growing_keepers WHERE purpose IS NOT NULL) USING (process_id, device, site_id)
    ANTI JOIN _growth_with_work USING (process_id, device, site_id, stretch)
    ANTI JOIN (
        FROM _growth_in_one_task ANTI JOIN (FROM _growing_keepers WHERE is_wasteful) USING (process_id, device, site_id)
    ) USING (process_id, device, site_id, stretch)
    -- Optimizer state comes with each parameter's first gradient, and a cuBLAS workspace with each new stream.
    ANTI JOIN _series_stats s ON (s.process_id, s.device, s.site_id) = (g.process_id, g.device, g.site_id)
        AND lazy_blocks >= if(grows = 'blocks', growth_blocks, s.blocks) / 2
    WHERE grows = 'blocks' OR growth_bytes >= 64 << 10
)
SELECT
    process_id, host, rank, device, gpu_id, gpu_uuid, site_id, op, module, phase, file, line, builds_graph,
    grows, growth_bytes, growth_blocks, held_bytes, held_blocks, first_step, last_step, first_ns, last_ns,
    bytes_per_step, blocks_per_step, bytes_per_second, stack_id, separate_rises, keeper
FROM sizeable
JOIN levels USING (process_id, device)
JOIN _devices USING (process_id, device)
JOIN _sites USING (process_id, site_id)
LEFT JOIN _growing_keepers USING (process_id, device, site_id)
WHERE CASE stretch
    -- The fewer the rises, the more they must weigh.
    WHEN 'steps' THEN rises >= 8
        OR (separate_rises >= 4 AND all_growth_bytes >= 1 << 20)
        OR (grows = 'blocks' AND all_growth_bytes >= greatest(peak_bytes / 3, 16 << 20))
    -- After training, an evaluation may well keep its predictions.
    ELSE rises >= 8 AND (all_growth_bytes >= 1 << 20 OR growth_blocks >= 24) AND all_growth_bytes >= 2 * training_peak_bytes
END
QUALIFY row_number() OVER (PARTITION BY process_id, device, site_id ORDER BY stretch) = 1
