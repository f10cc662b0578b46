-- The OOM that ended each process and the last that it survived, with what was live then.
WITH chosen AS (
    SELECT *, count(*) OVER own AS failures
    FROM _oom_causes
    WINDOW own AS (PARTITION BY process_id, outcome)
    QUALIFY row_number() OVER (own ORDER BY oom_id DESC) = 1
),
-- The kinds that replace a leak's finding count extra, so that they are the ones named.
faults AS (
    SELECT process_id, device, 'leak' AS kind, growth_bytes AS bytes FROM _leak_rates
    UNION ALL SELECT process_id, device, 'leak', wasted_bytes FROM _useless_memory
    UNION ALL SELECT process_id, device, 'unused_graph', held_bytes * 4 FROM _unused_graph_totals WHERE is_fault
    UNION ALL SELECT process_id, device, 'gc_retained', waiting_bytes * 4 FROM _gc_totals
    UNION ALL SELECT process_id, device, 'stale_checkpoint', stale_bytes FROM _stale_checkpoints
    UNION ALL SELECT process_id, device, 'eval_mode', extra_bytes FROM _eval_steps
    UNION ALL SELECT process_id, device, 'unused_gradients', gradient_bytes FROM _unused_gradients
    UNION ALL SELECT process_id, device, 'unsharded_state', held_bytes FROM _unsharded_state WHERE failed
),
-- The failing op's own row has its inputs. An earlier block of that site and size may have the result's dtype and shape.
requests AS (
    SELECT
        oom_id,
        arg_max(inputs, form_id) AS inputs,
        arg_max(dtype, form_id) AS dtype,
        arg_max(shape, (dtype IS NOT NULL, form_id)) AS shape
    FROM chosen c
    JOIN _raw_forms f USING (process_id, site_id)
    WHERE c.requested_bytes - f.requested_bytes BETWEEN 0 AND 511  -- the failure has the size after rounding
    GROUP BY oom_id
)
SELECT
    c.* EXCLUDE (seq, site_id, stream, gpu_uuid), l.* EXCLUDE (moment_id), inputs, dtype, shape,
    if(verdict IN ('full', 'limit') AND requested_bytes > available_bytes, requested_bytes - available_bytes, NULL) AS short_bytes,
    (
        SELECT max(peak_allocated_bytes) FROM steps s
        WHERE s.process_id = c.process_id AND s.device = c.device AND s.step < c.step AND c.step > 1
    ) AS earlier_peak_bytes,
    (
        SELECT arg_max(kind, bytes) FROM faults f
        WHERE f.process_id = c.process_id AND f.device = c.device
            AND bytes >= c.allocated_bytes / _oom_limits().fault_parts
    ) AS underlying_kind
FROM chosen c
LEFT JOIN _live_at_failure l USING (moment_id)
LEFT JOIN requests USING (oom_id)
ORDER BY oom_id
