CREATE MACRO _foreign_limits() AS {
    'least_bytes': 128 << 20,  -- less is no CUDA job
    'desktop_bytes': 1 << 30,  -- a desktop with a browser takes less
    'desktop_share': 0.25,  -- and less of a small GPU
    'least_unnamed_bytes': 1280 << 20  -- the driver keeps some for itself, more on a larger GPU
}
