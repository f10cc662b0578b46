-- The points in time around which a thinned bundle keeps events. Some are known only by their time.
SELECT process_id, 'peak' AS point, device, peak_ns AS ts_ns, peak_seq AS seq, peak_reserved_bytes
FROM peaks
UNION ALL BY NAME
SELECT process_id, 'gpu_peak' AS point, ts_ns, seq
FROM moments
WHERE moment = 'gpu_peak'
UNION ALL BY NAME
SELECT process_id, 'oom' AS point, unnest([min(seq), max(seq)]) AS seq
FROM ooms
GROUP BY process_id
UNION ALL BY NAME
SELECT DISTINCT process_id, 'sample' AS point, ts_ns
FROM gpu_breakdown
WHERE source = 'nvml' AND process_id IS NOT NULL
