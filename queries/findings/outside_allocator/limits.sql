CREATE MACRO _outside_limits() AS {
    'least_bytes': 1 << 30,  -- kernels that are loaded on first use take less
    'gpu_share': 0.25,  -- or this much of a small GPU; on any GPU, this much is blamed for an OOM
    'most_context_bytes': 768 << 20,  -- a context that was only found afterwards may include a library's memory
    'least_growth_bytes': 256 << 20,
    'rise_bytes': 2 << 20,  -- the driver's page
    'least_rises': 2,  -- in each half of the samples
    'least_late_share': 0.5  -- of the first half's growth; a pool that is filling slows down
}
