CREATE MACRO _graph_limits() AS {
    'least_burst': 1.8,  -- a step with less extra forward work holds no evaluation
    'least_passes_per_step': 0.45,  -- for a model that runs on every other one
    'shared_burst': 3,  -- on the training line, a skipped batch makes a smaller burst
    'least_passes': 3,  -- fewer are a one-off check
    'least_fault_bytes': 256 << 10,  -- less is not worth a warning
    'least_bytes': 1 << 20,  -- or an info finding
    'step_parts': 20,  -- of the peak, for a cost that every step pays
    'burst_parts': 4  -- and for one that is rare
}
