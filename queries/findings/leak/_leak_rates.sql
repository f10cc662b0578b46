-- One row per process and device that leaks: how fast, and how long until the GPU or the host is full.
CREATE TABLE _leak_rates AS
WITH totals AS (
    SELECT
        process_id, host, device, gpu_id,
        sum(growth_bytes)::BIGINT AS growth_bytes,
        sum(bytes_per_step) AS bytes_per_step,
        sum(bytes_per_second) AS bytes_per_second,
        sum(bytes_per_addition) FILTER (bytes_per_step IS NULL) AS bytes_per_addition,
        bool_or(keeper.has_graph) AS keeps_graphs
    FROM _leaks
    GROUP BY ALL
)
SELECT
    t.*,
    free_bytes,
    floor(free_bytes / nullif(sum(bytes_per_step) OVER sharing, 0))::BIGINT AS steps_left,
    free_bytes / nullif(sum(bytes_per_second) OVER sharing, 0) AS seconds_left,
    -- A graph also keeps its nodes, in host memory that is not measured here.
    coalesce(keeps_graphs, false) OR coalesce(free_bytes, _leak_limits().least_free_bytes) <= greatest(
        _leak_limits().longest_run_steps * sum(bytes_per_step) OVER sharing,
        _leak_limits().longest_run_additions * sum(bytes_per_addition) OVER sharing
    ) IS NOT false AS could_fill
FROM totals t
LEFT JOIN _free_memory USING (process_id, device)
WINDOW sharing AS (PARTITION BY host, gpu_id)
