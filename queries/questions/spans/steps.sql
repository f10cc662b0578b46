-- The highest point of each selected step.
SELECT
    process_id, host, rank, device, gpu_id, gpu_uuid, step, NULL::VARCHAR AS part, end_ns,
    peak_allocated_bytes, peak_reserved_bytes, peak_ns, peak_seq, peak_site_id
FROM steps
WHERE true
    {parts/steps}
    AND peak_ns >= $since_ns
    AND peak_ns <= $until_ns
