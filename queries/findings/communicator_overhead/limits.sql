CREATE MACRO _communicator_limits() AS {
    'least_groups': 4,  -- a mesh of two dimensions needs three
    'least_bytes': 256 << 20  -- less than one context is not worth a change
}
