CREATE MACRO _imbalance_limits() AS {
    'least_bytes': 32 << 20,  -- a smaller excess is not worth a change
    'least_ratio': 1.5,  -- batches differ by less
    'large_bytes': 2::BIGINT << 30,  -- an excess that matters on any GPU
    'large_ratio': 1.2,  -- and so needs less contrast
    'least_steps': 5,  -- fewer do not show what is usual
    'alike_ratio': 1.1  -- sizes this close count as the same
}
