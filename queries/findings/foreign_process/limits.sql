CREATE MACRO _foreign_limits() AS {
    'least_bytes': 128 << 20,  -- less is no CUDA job
    'least_unnamed_bytes': 1280 << 20  -- the driver keeps some for itself, more on a larger GPU
}
