-- The time of the GPU's NVML sample that is nearest to instant_ns. Samples that are `settled` come first.
CREATE MACRO _nearest_sample(wanted_gpu, instant_ns) AS (
    SELECT arg_min(near.sample_ns, (NOT near.is_settled, abs(near.sample_ns - instant_ns), near.sample_ns))
    FROM (SELECT gpu_id AS sampled_gpu, ts_ns AS sample_ns, settled AS is_settled FROM gpu_samples) near
    WHERE near.sampled_gpu = wanted_gpu
)
