CREATE MACRO _duplicate_limits() AS {
    'fill_ns': 1e9,  -- time to write to a tensor after making it
    'resident_share': 0.5,  -- with less resident, it was never written, and takes no RAM
    'least_line_bytes': 256 << 10,  -- smaller tensors have equal sizes by chance
    'short_share': 0.5  -- copies that take more of the host leave it short
}
