-- One row per process, device and `with_training` of unused graphs, with the most that they held at once.
CREATE TABLE _unused_graph_totals AS
WITH at_peak AS (
    SELECT process_id, device, merged_id AS site_id, sum(bytes) AS peak_bytes
    FROM holders
    JOIN _merged_sites USING (process_id, site_id)
    WHERE moment = 'peak' AND freed_in IS DISTINCT FROM 'backward' AND process_id IN (SELECT process_id FROM _unused_graphs)
    GROUP BY ALL
),
piles AS (
    SELECT process_id, device, site_id, max(minimum_bytes) AS pile_bytes FROM _site_minimums GROUP BY ALL
),
calls AS (
    SELECT
        process_id, device, with_training, call_id, file, line, passes,
        count(*) AS sites,
        sum(bytes // passes) AS pass_bytes,
        sum(coalesce(peak_bytes, 0)) AS peak_bytes,
        sum(coalesce(pile_bytes, 0)) AS pile_bytes,
        count(growth_bytes) > 0 AS leaks
    FROM _unused_graphs
    LEFT JOIN at_peak USING (process_id, device, site_id)
    LEFT JOIN piles USING (process_id, device, site_id)
    LEFT JOIN (SELECT process_id, device, site_id, growth_bytes FROM _leaks) USING (process_id, device, site_id)
    GROUP BY ALL
)
SELECT
    process_id, device, with_training,
    arg_max(file, (pass_bytes * passes, call_id)) AS file,
    arg_max(line, (pass_bytes * passes, call_id)) AS line,
    arg_max(passes, (pass_bytes * passes, call_id)) AS passes,
    arg_max(pass_bytes, (pass_bytes * passes, call_id))::BIGINT AS pass_bytes,
    sum(peak_bytes)::BIGINT AS at_peak_bytes,
    greatest(sum(peak_bytes), max(pile_bytes), max(pass_bytes))::BIGINT AS held_bytes,
    bool_or(leaks) AS leaks,
    NOT with_training AND max(passes) >= _graph_limits().least_passes
        AND held_bytes >= _graph_limits().least_fault_bytes AS is_fault
FROM calls
GROUP BY process_id, device, with_training
HAVING sum(sites) >= 2  -- one is only the output, which no_grad would not free
