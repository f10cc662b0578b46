CREATE MACRO _gc_limits() AS {
    'least_blocks': 3,  -- fewer are not a pattern
    'least_wait': 3,  -- steps, or else blocks: a job that collects after every step has nothing to gain
    'least_bytes': 1 << 20,  -- any job leaves a few small tensors in cycles
    'peak_parts': 50  -- a smaller part of the peak is not worth a change
}
