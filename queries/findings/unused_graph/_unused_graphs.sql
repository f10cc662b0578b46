-- The call sites of forward passes that build a graph and drop it unused, with the model call that made them.
--
-- A pass `with_training` runs beside each step's own, as a GAN's generator does before detach() or a teacher model.
-- The others come in bursts, as validation does.
CREATE TABLE _unused_graphs AS
WITH calls AS (
    SELECT
        process_id, call_id, also_trains,
        any_value(file) AS file, any_value(line) AS line,
        quantile_disc(blocks, 0.25) AS passes,
        min(first_step) AS first_step, max(last_step) AS last_step, min(first_ns) AS first_ns, max(last_ns) AS last_ns
    FROM _unused_activations
    WHERE is_model
    GROUP BY ALL
),
forward_work AS (
    SELECT process_id, step, sum(allocations) AS allocations FROM phases WHERE phase = 'forward' GROUP BY ALL
),
bursts AS (
    SELECT
        process_id, call_id,
        max(step) AS steps,
        max(allocations) FILTER (step BETWEEN first_step AND last_step) / quantile_disc(allocations, 0.5) AS burst
    FROM forward_work
    JOIN calls USING (process_id)
    GROUP BY ALL
),
classified AS (
    SELECT
        c.*,
        coalesce(CASE
            WHEN steps = 0 THEN first_backward_ns < last_ns AND last_ns < last_backward_ns
            WHEN first_step = last_step THEN false
            ELSE burst < _graph_limits().least_burst
                OR (NOT also_trains AND first_step <= 1
                    AND passes / (last_step + 1) BETWEEN _graph_limits().least_passes_per_step AND 1)
        END, false) AS with_training
    FROM calls c
    LEFT JOIN bursts USING (process_id, call_id)
    LEFT JOIN _activity USING (process_id)
    -- Training itself leaves a graph unused when it skips a batch, or when an OOM or the trace's end cuts it short.
    WHERE (NOT also_trains OR burst >= _graph_limits().shared_burst) AND passes > (
        SELECT count(*) FROM ooms o WHERE o.process_id = c.process_id AND o.ts_ns >= c.first_ns
    ) + if(c.process_id IN (SELECT process_id FROM _processes WHERE exit_state <> 'clean'), 1, 0)
)
-- A loss or a metric belongs to the model call with which it began and ended.
SELECT a.process_id, device, site_id, bytes, c.call_id, c.file, c.line, passes, with_training
FROM _unused_activations a
JOIN classified c ON c.process_id = a.process_id AND c.first_step = a.first_step
WHERE a.call_id = c.call_id OR (NOT is_model AND a.last_step = c.last_step AND a.first_ns BETWEEN c.first_ns AND c.last_ns)
QUALIFY row_number() OVER (PARTITION BY a.process_id, device, site_id ORDER BY c.first_ns DESC) = 1
