CREATE MACRO _cache_limits() AS {
    'least_bytes': 128 << 20,  -- any job's cache has some slack
    'waiting_parts': 4,  -- a smaller part of the cache is ordinary overlap
    'loose_parts': 4,  -- a segment with a smaller part free is well used
    'many_pools': 8  -- a few graphs with a pool each are usual
}
