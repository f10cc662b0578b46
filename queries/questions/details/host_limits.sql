-- How close each host came to its limits, closest first.
WITH limits AS (
    SELECT
        host, max(total_bytes) AS total_bytes, min(available_bytes) AS least_available_bytes,
        min(cgroup_limit_bytes) AS cgroup_limit_bytes, max(cgroup_used_bytes) AS cgroup_used_bytes,
        max(oom_kills) - min(oom_kills) AS oom_kills, max(shm_total_bytes) AS shm_total_bytes,
        max(shm_used_bytes) AS shm_used_bytes
    FROM host_limits
    GROUP BY ALL
),
pinned AS (
    SELECT host, max(pinned_bytes) AS pinned_bytes FROM host_memory GROUP BY ALL
)
SELECT * FROM limits LEFT JOIN pinned USING (host) ORDER BY oom_kills DESC, least_available_bytes, host
