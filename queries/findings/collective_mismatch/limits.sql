CREATE MACRO _mismatch_limits() AS {
    'run_ahead': 1000,  -- NCCL lets a rank run some way past a collective that hangs, but not without end
    'ordered': 256  -- the order of two groups is compared over this many of each one's first calls, and of its last
}
