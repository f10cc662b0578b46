-- Segments change rarely, so all their rows are kept.
SELECT file_id, process_id, device::INTEGER AS ordinal, seq, ts_ns, step, kind, address, bytes, stream, pool, site_id,
    allocated, reserved
FROM rows
WHERE kind BETWEEN 5 AND 8 OR kind BETWEEN 19 AND 20
