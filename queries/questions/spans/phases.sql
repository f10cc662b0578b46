-- The highest point of each selected phase of each selected step.
SELECT
    process_id, host, rank, device, gpu_id, gpu_uuid, step, phase AS part, end_ns,
    peak_allocated_bytes, NULL::BIGINT AS peak_reserved_bytes, peak_ns, peak_seq, peak_site_id
FROM phases
WHERE true
    {parts/steps}
    AND list_contains($phase, phase)
    AND peak_ns >= $since_ns
    AND peak_ns <= $until_ns
