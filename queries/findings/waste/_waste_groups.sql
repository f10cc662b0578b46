-- One row per process, device and fix for waste, with the facts that the fix is put together from.
CREATE TABLE _waste_groups AS
WITH totals AS (
    SELECT
        process_id, device, fix_key, kind, cause,
        sum(wasted_bytes)::BIGINT AS wasted_bytes,
        count(*) AS blocks,
        bool_and(example.reads = 0 AND example.is_complete AND example.is_long_lived) AS is_never_read,
        bool_and(is_certain) AS is_certain,
        list(allocation_id ORDER BY allocation_id) FILTER (allocation_id IS NOT NULL) AS allocation_ids,
        list_sort(list_distinct(list(merged_id))) AS site_ids,
        coalesce(list_sort(list_distinct(flatten(list(paths)))), []) AS paths,
        arg_max({'example': example, 'fix_site_id': fix_site_id}, (w.wasted_bytes, allocation_id)) AS largest
    FROM _wasted_blocks w
    JOIN _merged_sites USING (process_id, site_id)
    WHERE cause IS NOT NULL
    GROUP BY process_id, device, fix_key, kind, cause
),
places AS (
    SELECT
        process_id, site_id,
        {
            'op': op, 'module': module, 'phase': phase, 'file': s.file, 'line': s.line, 'call': coalesce(library_function, call),
            'frames': frames
        } AS place
    FROM _sites s
    LEFT JOIN (
        SELECT stack_id, list({'file': file, 'line': line, 'function': function} ORDER BY depth) AS frames
        FROM _stack_frames WHERE is_user GROUP BY ALL
    ) USING (stack_id)
)
SELECT
    t.* EXCLUDE (largest), rank, oom_id, if(oom_id IS NULL, NULL, m.end_ns) AS oom_ns, peak_bytes, fix.place.file, fix.place.line,
    fix.place AS fix_at, made.place AS made_at, reader.place AS read_at, peak.place AS peak_at,
    largest.example.dtype, largest.example.shape, largest.example.source_dtype,
    largest.example.requested_bytes AS block_bytes, largest.example.read_bytes, largest.example.source_bytes,
    largest.example.first_read_byte, largest.example.last_read_byte, largest.example.is_long_lived,
    largest.example.retaining_pass.creates_graph
FROM totals t
JOIN _waste_moments m USING (process_id, device)
LEFT JOIN places fix ON fix.process_id = t.process_id AND fix.site_id = largest.fix_site_id
LEFT JOIN places made ON made.process_id = t.process_id AND made.site_id = largest.example.site_id
LEFT JOIN places reader ON reader.process_id = t.process_id AND reader.site_id = largest.example.last_use_site_id
LEFT JOIN places peak ON peak.process_id = t.process_id AND peak.site_id = m.site_id
WHERE wasted_bytes >= _waste_limits().replayed_share * peak_bytes
    AND peak_bytes >= _waste_limits().main_share * (SELECT max(peak_bytes) FROM _waste_moments o WHERE o.process_id = t.process_id)
    AND (gpu_id IS NOT NULL OR wasted_bytes >= _waste_limits().least_host_bytes
        OR t.process_id NOT IN (SELECT process_id FROM _waste_moments WHERE gpu_id IS NOT NULL))
