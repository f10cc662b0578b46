CREATE MACRO _leak_limits() AS {
    'least_bytes': 1 << 20,  -- less is not worth a change
    'wasted_share': 0.25,  -- of the peak; a variable that does not grow matters only if it holds much of it
    'hidden_share': 0.75,  -- of a block; views that hide more are a fault even in a task that has an end
    'evaluation_share': 0.25,  -- of the GPU; predictions that take more are worth a warning
    'longest_run_steps': 1e6,  -- growth that needs longer to fill the device is no fault
    'longest_run_additions': 1e7,  -- the same for a loop with no optimizer, such as a server's
    'least_free_bytes': 1 << 30,  -- assumed where the device's free memory is unknown
    'least_entries': 4,  -- a few views are a result's parts, such as query, key and value
    'least_steps': 3  -- a loop's variables hold the previous step's graph until they are assigned again
}
