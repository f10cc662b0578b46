CREATE MACRO _rpc_limits() AS {
    'least_requests': 8,  -- fewer are setting up
    'least_bytes': 8 << 20,  -- less is not worth a change
    'held_share': 0.75  -- nearly all results; the latest may be on their way
}
