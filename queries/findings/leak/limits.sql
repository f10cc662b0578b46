CREATE MACRO _leak_limits() AS {
    'least_bytes': 1 << 20,  -- less is not worth a change
    'wasted_share': 0.25,  -- of the peak; a keeper that does not grow matters only if it is much of it
    'hidden_share': 0.75,  -- of a block; views that hide more are a fault even in a task that has an end
    'least_entries': 4,  -- a few views are a result's parts, such as query, key and value
    'least_steps': 3  -- a loop's variables hold the previous step's graph until they are assigned again
}
