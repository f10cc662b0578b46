-- What each process did on each device.
CREATE TABLE _device_use AS
WITH blocks AS (
    SELECT
        process_id, ordinal,
        sum(blocks) AS allocations,
        bool_or(_category(label, NULL) = 'gradient') AS trains,
        bool_or(phase = 'forward' AND module IS NOT NULL AND collective IS NULL) AS runs_modules
    FROM _site_blocks
    LEFT JOIN _sites USING (process_id, site_id)
    GROUP BY ALL
),
-- A barrier is left out: with no device given it guesses one, and often creates an extra CUDA context.
calls AS (
    SELECT process_id, device AS ordinal, count(*) AS collectives
    FROM _raw_collectives
    WHERE op NOT LIKE '%barrier'
    GROUP BY ALL
),
created AS (
    SELECT process_id, device AS ordinal, bool_or(call = 'set_device') AS selected
    FROM _raw_driver_calls
    LEFT JOIN _sites USING (process_id, site_id)
    WHERE kind = 'context'
    GROUP BY ALL
)
SELECT
    d.*,
    if(has_events, coalesce(allocations, 0), NULL) AS allocations,
    coalesce(collectives, 0) AS collectives,
    coalesce(trains, false) AS trains,
    coalesce(runs_modules, false) AS runs_modules,
    coalesce(selected, false) AS selected,
    created.process_id IS NOT NULL OR (d.ordinal >= 0 AND allocations IS NOT NULL) AS has_context
FROM _devices d
LEFT JOIN blocks USING (process_id, ordinal)
LEFT JOIN calls USING (process_id, ordinal)
LEFT JOIN created USING (process_id, ordinal)
LEFT JOIN _process_ends USING (process_id)
