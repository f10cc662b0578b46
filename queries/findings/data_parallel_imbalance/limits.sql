CREATE MACRO _replica_limits() AS {
    'least_bytes': 16 << 20,  -- a smaller excess is not worth a change
    'share': 0.25,  -- of the excess, for a part to take the blame
    'least_ratio': 1.25  -- the first GPU always holds somewhat more
}
