CREATE MACRO _growth_limits() AS {
    'least_copied_bytes': 48 << 20,  -- for each worker; any forked worker copies some 10 MiB
    'first_step': 2,  -- imports and first calls take memory too
    'parts': 6,  -- enough to tell a slope from one jump
    'least_bytes': 48 << 20,  -- Python's own heap drifts by less
    'least_stepless_bytes': 128 << 20,  -- with no steps, warm-up cannot be left out as well
    'least_slope_share': 0.3  -- growth that pauses is a cache filling
}
