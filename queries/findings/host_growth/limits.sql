CREATE MACRO _growth_limits() AS {
    'least_copied_bytes': 48 << 20,  -- for each worker; any forked worker copies some 10 MiB
    'first_step': 2,  -- imports and first calls take memory too
    'warm_up_share': 0.25,  -- the same for a job with no steps
    'parts': 6,  -- enough to tell a slope from one jump
    'rise_parts': 3,  -- new highs are exact, so they need fewer than samples do
    'most_kept_factor': 8,  -- times the peak of CPU tensors; malloc keeps up to 5 times that when batches get longer
    'cache_share': 0.1,  -- of the growth; an op that has no cache takes next to nothing
    'least_bytes': 48 << 20,  -- Python's own heap drifts by less
    'least_stepless_bytes': 128 << 20,  -- with no steps, warm-up cannot be left out as well
    'least_slope_share': 0.3  -- growth that pauses is a cache filling
}
