-- One row per sample of a host's memory and of the limits on it.
CREATE VIEW host_limits AS
SELECT
    host,
    process_id,  -- the process that took the sample, whose cgroup it describes
    ts_ns,  -- when it was sampled
    total_bytes,  -- the host's RAM
    available_bytes,  -- how much of the host's RAM could still be used
    cgroup_limit_bytes,  -- the cgroup's limit, if it has one
    cgroup_used_bytes,  -- the memory that the cgroup uses
    oom_kills,  -- the cgroup's count of OOM kills, which need not start at zero
    shm_total_bytes,  -- the size of /dev/shm
    shm_used_bytes  -- how much of /dev/shm is used
FROM _raw_host_limits
LEFT JOIN _processes USING (process_id)
