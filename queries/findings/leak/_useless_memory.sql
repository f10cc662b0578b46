-- Variables that are a fault without growing, because a large part of the peak that they keep alive is useless: the
-- storage behind small views in a collection, and graphs, tracebacks and garbage that have outlived their step.
-- A scan at the peak runs in mid-step, and cannot tell these from the variables of the running pass.
CREATE TABLE _useless_memory AS
WITH useless AS (
    SELECT
        k.*,
        _keeper_name(path, container, container_kind, category) AS name,
        if(via = 'view', k.bytes - shown_bytes, k.bytes) AS wasted
    FROM keepers k
    JOIN _merged_sites USING (process_id, site_id)
    LEFT JOIN _merged_site_stats s ON (s.process_id, s.device, s.site_id) = (k.process_id, k.device, merged_id)
    ANTI JOIN _leaks l ON (l.process_id, l.device, l.site_id) = (k.process_id, k.device, merged_id)
    WHERE reason <> 'peak' AND NOT _is_model_state(category) AND CASE via
        WHEN 'view' THEN container_kind <> 'modules' AND container_length >= _leak_limits().least_entries
        WHEN 'graph' THEN backward_blocks = 0
        WHEN 'cycle' THEN true
        WHEN 'traceback' THEN named_by_user OR reason <> 'exit'
    END
),
totals AS (
    SELECT
        process_id, device, census_id, name, sum(wasted)::BIGINT AS wasted_bytes, min(oldest_ns) AS oldest_ns,
        arg_max(via, wasted) AS via, arg_max({'file': file, 'line': line, 'op': op}, (wasted, site_id)) AS origin
    FROM useless
    GROUP BY ALL
)
SELECT DISTINCT ON (process_id, device, origin)
    process_id, rank, device, keeper, bytes AS kept_bytes, wasted_bytes, peak_bytes, origin.*, site_ids
FROM totals t
JOIN _keeper_totals k USING (process_id, device, census_id, name)
JOIN (SELECT process_id, device, peak_allocated_bytes AS peak_bytes FROM peaks) USING (process_id, device)
WHERE wasted_bytes >= greatest(_leak_limits().least_bytes, peak_bytes * _leak_limits().large_share)
    AND if(
        via = 'view', keeper.blocks >= _leak_limits().least_entries,
        k.step - (SELECT coalesce(max(step), 0) FROM windows w WHERE w.process_id = t.process_id AND w.ts_ns <= oldest_ns)
            >= _leak_limits().least_steps
    )
ORDER BY process_id, device, origin, wasted_bytes DESC
