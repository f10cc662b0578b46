CREATE MACRO _bucket_limits() AS {
    'least_bytes': 1 << 20,  -- DDP's first bucket is this large
    'peak_parts': 50  -- a smaller part of the peak is not worth a change
}
