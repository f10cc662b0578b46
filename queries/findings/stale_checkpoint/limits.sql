CREATE MACRO _stale_limits() AS {
    'least_offloaded_bytes': 256 << 20,  -- a smaller one in host RAM is no burden while a GPU trains
    'fitting_share': 0.8,  -- has the sizes of parameters; a checkpoint also holds counters and the like
    'least_bytes': 256 << 10,  -- small tensors fit some parameter by chance
    'model_parts': 20,  -- a smaller part of the model is not a checkpoint of it
    'whole_tolerance': 0.01  -- samples all have one size, so tensors of one size must add up to the model
}
