-- The NVML samples that a thinned bundle keeps: those behind each GPU's memory breakdown and its peak.
SELECT ts_ns FROM gpu_samples WHERE representative
UNION
SELECT sample_ns FROM gpu_peaks WHERE sample_ns IS NOT NULL
