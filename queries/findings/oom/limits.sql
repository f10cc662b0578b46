CREATE MACRO _oom_limits() AS {
    'fair_share': 0.05,  -- of the GPU; on a full one a small request fails first, and anything would have made up its shortfall
    'request_share': 0.25,  -- or of the request, for idle cache
    'small_request': 0.1,  -- a smaller share of the GPU counts as this
    'rounding_bytes': 20 << 20,  -- the allocator asks the driver for up to this much more than it needs
    'library_bytes': 64 << 20,  -- about what a library's handle or a kernel needs, and so the least cache that is blamed
    'most_outside_bytes': 3 << 29,  -- no context or communicator needs more, so with this free it did not fail for lack of memory
    'handler_ns': 10e9,  -- a handler may raise something else, or exit, this long afterwards
    'fault_parts': 10  -- a fault with a smaller part of the tensors did not cause it
}
