CREATE MACRO _waste_limits() AS {
    'read_share': 0.25,  -- of a block; one that is split in two or three is read by parts in any model
    'copy_ratio': 4,  -- for a short-lived copy; float32 beside 16 bits is what mixed precision does by design
    'long_steps': 2,  -- a loop's variables hold the previous step's tensors, so a block must outlive that to be long-lived
    'least_step_bytes': 4 << 20,  -- half of the smallest saving that is reported
    'main_share': 0.25,  -- of a process's highest peak; a device that holds less does not limit the job
    'least_host_bytes': 256 << 20,  -- nor does less than this in RAM, if the job runs on a GPU
    'replayed_share': 0.02  -- of the peak; what holds less is not replayed, even together with the like
}
