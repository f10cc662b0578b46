-- The OOM that ended each process and the last that it survived, with what was live then.
WITH chosen AS (
    SELECT *, count(*) OVER own AS failures
    FROM _oom_causes
    WINDOW own AS (PARTITION BY process_id, outcome)
    QUALIFY row_number() OVER (own ORDER BY oom_id DESC) = 1
),
-- The kinds that replace a leak's finding count extra, so that they are the ones named.
faults AS (
    SELECT process_id, device, 'leak' AS kind, growth_bytes AS bytes FROM _leak_outlook
    UNION ALL SELECT process_id, device, 'leak', wasted_bytes FROM _waste
    UNION ALL SELECT process_id, device, 'unused_graph', held_bytes * 4 FROM _unused_graph_totals WHERE is_fault
    UNION ALL SELECT process_id, device, 'gc_retained', waiting_bytes * 4 FROM _gc_totals
    UNION ALL SELECT process_id, device, 'stale_checkpoint', stale_bytes FROM _stale_checkpoints
)
SELECT
    c.* EXCLUDE (seq, site_id, stream, gpu_uuid), categories, lines, in_graph_bytes,
    process_id IN (SELECT process_id FROM _sites WHERE list_contains(origins, 'checkpoint')) AS uses_checkpointing,
    (
        SELECT arg_max(kind, bytes) FROM faults f
        WHERE f.process_id = c.process_id AND f.device = c.device
            AND bytes >= c.allocated_bytes / _oom_limits().fault_parts
    ) AS underlying_kind
FROM chosen c
LEFT JOIN _live_summaries USING (moment_id)
ORDER BY oom_id
