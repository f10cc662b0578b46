CREATE MACRO _pinned_limits() AS {
    'least_rounding_bytes': 32 << 20,  -- every pinned block is rounded up a little
    'least_cache_bytes': 256 << 20,  -- a loader keeps a few batches cached
    'recent_share': 0.25,  -- of the samples; a loader's cache is idle between batches and at the end
    'unused_parts': 5  -- a smaller part unused is not worth a change
}
