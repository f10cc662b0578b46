-- The selected moments, to tell the sides of a comparison apart.
SELECT moment_id, process_id, device, gpu_id, seq, ts_ns
FROM moments
WHERE _at_moment()
