"""The shared memory between a job and its writer, and the job's side of it."""
