-- The blocks that outlive the file in which they were allocated.
SELECT f.process_id, device, site_id, category, bytes, allocation_id, allocated_ns, seq, ts_ns
FROM _summary_frees f
LEFT JOIN _event_files USING (file_id)
WHERE $detailed AND _is_free(kind) AND allocation_id <= first_seq
UNION ALL
SELECT u.process_id, device, site_id, category, bytes, allocation_id, allocated_ns,
    if(is_final, _never(), last_seq + 1), if(is_final, _never(), last_ns)
FROM _unfreed_blocks u
LEFT JOIN _event_files USING (file_id)
WHERE $detailed AND kind <> _kind('live_deferred')
