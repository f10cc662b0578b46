-- The pid under which NVML lists each process. In a container that can be the host's pid, which is learnt
-- by watching the list while the context is created. Our own pids then mean nothing to NVML.
CREATE TABLE _nvml_pids AS
WITH observed AS (
    SELECT process_id, host, pid, if(bool_or(nvml_pid = pid), pid, arg_min(nvml_pid, ts_ns)) AS nvml_pid
    FROM _processes
    LEFT JOIN _raw_driver_calls USING (process_id)
    GROUP BY process_id, host, pid
),
claims AS (
    SELECT
        process_id,
        host,
        coalesce(nvml_pid, if(coalesce(bool_and(nvml_pid <> pid) OVER (PARTITION BY host), false), NULL, pid)) AS pid,
        if(nvml_pid <> observed.pid, 'context', 'pid') AS matched_by
    FROM observed
)
SELECT *
FROM claims
SEMI JOIN _nvml_rows USING (host, pid)
QUALIFY count(*) OVER (PARTITION BY host, pid) = 1
