-- When NVML was read on each host.
SELECT host, list_sort(list(DISTINCT ts_ns)) AS times
FROM _raw_gpu_samples
LEFT JOIN _processes USING (process_id)
WHERE _raw_gpu_samples.pid IS NULL AND ts_ns IS NOT NULL
GROUP BY host
