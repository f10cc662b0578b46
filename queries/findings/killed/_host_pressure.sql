-- One row per host: how close it came to its limit, and whether the OOM killer ran while the job ran.
CREATE TABLE _host_pressure AS
WITH samples AS (
    SELECT
        host, ts_ns,
        cgroup_limit_bytes < total_bytes AND cgroup_used_bytes IS NOT NULL AS capped,
        if(capped, cgroup_limit_bytes, total_bytes) AS limit_bytes,
        if(capped, cgroup_used_bytes, total_bytes - available_bytes) AS used_bytes,
        least(available_bytes, cgroup_limit_bytes - cgroup_used_bytes) AS free_bytes,
        oom_kills > lag(oom_kills) OVER (PARTITION BY process_id ORDER BY ts_ns) AS killed
    FROM host_limits
),
observations AS (
    SELECT * FROM samples
    UNION ALL BY NAME
    SELECT host, ts_ns, oom_kills > 0 AS killed FROM _launcher_notes
)
SELECT
    host,
    min(limit_bytes) AS limit_bytes,
    min(free_bytes) AS least_free_bytes,
    arg_max(used_bytes, ts_ns) AS last_used_bytes,
    max(ts_ns) FILTER (killed) AS oom_kill_ns  -- when the last kill was noticed
FROM observations
GROUP BY host
