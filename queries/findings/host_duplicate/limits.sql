CREATE MACRO _duplicate_limits() AS {
    -- What sharing would save on one host, by `usage`: to be reported, and to be a fault even where RAM is plentiful.
    'least_bytes': MAP {'model': 64 << 20, 'data': 128 << 20, 'trained': 128 << 20, 'start_up': 256 << 20},
    'fault_bytes': MAP {'model': 64 << 20, 'data': 256 << 20, 'trained': 384 << 20},
    'fill_ns': 1e9,  -- time to write to a tensor after making it
    'resident_share': 0.5,  -- with less resident, it was never written, and takes no RAM
    'least_line_bytes': 256 << 10,  -- smaller tensors have equal sizes by chance
    'short_share': 0.5  -- copies that take more of the host leave it short of RAM
}
