-- Growth over the run, after warm-up.
FROM _leaks
