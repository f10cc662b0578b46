CREATE MACRO _leak_limits() AS {
    -- Whether memory keeps accumulating. A rise is a new high of a call site's minimum.
    'least_iterations': 10,  -- a shorter run does not rule a leak out
    'least_rises': 4,  -- two for each half of the growth, so that the halves can be compared
    'enough_rises': 8,  -- warm-up takes fewer; growth that is large or periodic needs only `least_rises`
    'period_steps': 3,  -- rises this far apart follow an epoch or an evaluation, and not warm-up
    'many_blocks': 16,  -- with no steps, a few rises can all come from one iteration
    'many_small_blocks': 24,  -- and a short loop may well collect a few small results
    'steady_share': 0.6,  -- below this share of its earlier rate or size, it is levelling off or was cleared
    'pause_factor': 2,  -- it has stopped after this many of its longest pauses
    -- Whether it matters.
    'noise_bytes': 64 << 10,  -- a few steps' scalars say nothing about a long run
    'least_bytes': 1 << 20,  -- less is not worth a change, unless it grows with the steps
    'large_share': 0.25,  -- of the peak, the GPU or a limit: enough to decide whether the job fits
    'minor_share': 0.05,  -- of a keeper's memory: a second keeper of less does not change the fix
    'shared_entries': 2,  -- a second keeper of fewer is the loop's own variable
    'longest_run_steps': 1e6,  -- growth that needs longer to fill the device is no fault
    'longest_run_additions': 1e7,  -- the same for a loop with no optimizer, such as a server's
    'least_free_bytes': 1 << 30,  -- assumed where less is free, or small lists would be blamed for a full device
    'most_mappings': 65530,  -- Linux's default vm.max_map_count; each tensor in shared memory takes one
    -- Whether the job's work explains it.
    'varying_size': 1.3,  -- times the mean; rounding and a short last batch make less difference
    'work_correlation': 0.7,  -- with the step; batches of random length stay well below it
    'copy_factor': 1.5,  -- extending a tensor takes one copy of it, so the rest is other work
    'evaluation_factor': 2,  -- times the peak of training; predictions that take more set the job's needs
    -- Whether what is kept is useless.
    'shown_share': 0.25,  -- of a block; views that show less waste most of what they keep
    'least_entries': 4,  -- a few views are a result's parts, such as query, key and value
    'least_steps': 3  -- a loop's variables hold the previous step's graph until they are assigned again
}
