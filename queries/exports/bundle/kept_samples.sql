-- When NVML gave the samples behind each GPU's ledger and peak.
SELECT ts_ns FROM gpu_samples WHERE representative
UNION
SELECT sample_ns FROM gpu_peaks WHERE sample_ns IS NOT NULL
