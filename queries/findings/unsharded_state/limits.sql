CREATE MACRO _unsharded_limits() AS {
    'least_bytes': 16 << 20,  -- a smaller model needs no sharding
    'gathering_share': 0.25,  -- of the model; an OOM cuts a gathering short
    'whole_share': 0.75,  -- a sharded state dict is a smaller share, and mostly not even a copy
    'least_layers': 3.5,  -- the layer at work and the next are always whole
    'few_units': 4  -- so a model of this few proves nothing
}
