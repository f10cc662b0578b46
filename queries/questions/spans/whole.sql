-- The highest point of the whole run.
SELECT
    process_id, host, rank, device, gpu_id, gpu_uuid, peak_step AS step, NULL::VARCHAR AS part, NULL::BIGINT AS end_ns,
    peak_allocated_bytes, peak_reserved_bytes, peak_ns, peak_seq, peak_site_id
FROM peaks
