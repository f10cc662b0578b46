"""The keys of the table `facts`, which are part of the trace format."""

FACT_KEYS = {
    "launch": "id shared by the processes that one launcher, or one root process, started on one node",
    "label": "TORCH_MEMTRACE_RUN",
    "host": "host name",
    "pid": "process id",
    "parent_pid": "the parent's process id",
    "started_by": "pid of the nearest recorded ancestor; its own, after exec",
    "pool_worker": "true for a worker of a multiprocessing Pool or of Ray, or another daemonic child",
    "ray_job": "id shared by the driver and the workers of one Ray job",
    "writer": "{pid, start_ticks} of the process that writes these files, which outlives this one by a moment",
    "liveness": "{boot_id, pid_namespace, start_ticks}: lets a reader on the same system see if the pid still runs",
    "started_ns": "when recording began",
    "late_start": "true if torch was in use before then, so that earlier CPU tensors and peaks are unknown",
    "script": "path of the main program; its arguments are never recorded",
    "cwd": "working directory",
    "library_paths": "directories that hold the standard library and installed packages",
    "rank": "global rank, once known. The root of a launch in which no process has one is rank 0",
    "local_rank": "rank on the node",
    "world_size": "number of ranks",
    "node_rank": "index of the node",
    "endpoint": "where the ranks rendezvous, as this node spells it",
    "scheduler_job": "SLURM's number for the job",
    "attempt": "the launcher's restart count",
    "max_restarts": "how often the launcher may restart the job, if at all",
    "rpc_name": "name given to init_rpc",
    "mode": "native, fallback or imported",
    "missing": "{what: why} for each thing that was not recorded",
    "truncated": "names of the tables from which the size cap or a write error removed rows",
    "versions": "{memtrace, python, torch, cuda, nccl, cudnn, driver, platform}, each where known",
    "settings": "allocator, NCCL and device variables from the environment, by name",
    "allocator": "{backend, settings, expandable_segments, cudnn_benchmark}, each where known",
    "gpus": "[{device, uuid, name, total_bytes, threads}] for each visible CUDA device, once CUDA is initialised",
    "simulated": "{gpu, dry_run, unlimited, no_peers} if the GPUs were simulated. With unlimited they granted more than"
    " their capacity; with no_peers the job's other ranks did not run",
    "gpu_libraries": "the imported libraries that are known to take GPU memory for themselves, such as CuPy",
    "models": "[{name, class, wrapper, parameters, trainable_parameters, parameter_bytes, trainable_bytes, options}]"
    " for the root modules that ran. name is as in the table modules; wrapper is ddp, data_parallel, fsdp or null;"
    " figures are of whole, unsharded parameters",
    "optimizers": "[{class, options}] for the optimizers that stepped; options holds foreach and fused",
    "loaders": "[{workers, prefetch_factor, pin_memory, file, line}] for the DataLoaders with workers",
    "batches": "[{size, shapes, step, file, line}] for the DataLoaders that have a batch size, in the order of their"
    " first use. shapes are those of the tensors in the first batch",
    "pending": "{gradient_bytes, state_bytes} that optimizers had yet to allocate at the last OOM",
    "file_limit": "how many files the process may have open",
    "gc": "{enabled, thresholds} of the cycle collector",
    "exit": "how it ended: {state: clean, exception or stopped (by a dry run), type, message, file, line}. The last"
    " four describe the exception. stop() writes {state: clean, stopped: true}, and a later start() writes null."
    " The state is unknown for a pool's worker that was ended by a signal, if the kernel did not tell which. With"
    " awaits_status, it is clean only once the status is known, from exit_status or from the file exit-status",
    "exit_status": "the exit code, or minus the signal, where it is known. It is left out if 0, unless exit awaits it",
}
