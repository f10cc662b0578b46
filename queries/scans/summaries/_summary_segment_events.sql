-- Segments change rarely, so all their rows are kept.
SELECT file_id, process_id, device::INTEGER AS ordinal, seq, ts_ns, step, kind, address, bytes, stream, pool, site_id,
    allocated, reserved
FROM rows
WHERE _is_segment_change(kind) OR kind BETWEEN _kind('live_segment') AND _kind('live_mapping')
