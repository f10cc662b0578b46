-- Each GPU's fullest sample, or without NVML the allocators' figures at its peak.
FROM gpu_breakdown
