CREATE MACRO _mismatch_limits() AS {
    'run_ahead': 1000  -- NCCL lets a rank run some way past a collective that hangs, but not without end
}
