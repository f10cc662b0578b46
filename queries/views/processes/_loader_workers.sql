-- DataLoader workers record nothing themselves. Their parents sample them.
CREATE TABLE _loader_workers AS
WITH workers AS (
    SELECT process_id AS parent_process_id, pid::INTEGER AS pid, min(ts_ns) AS started_ns, max(ts_ns) AS last_seen_ns
    FROM _raw_host_samples
    WHERE role = 'loader_worker'
    GROUP BY ALL
)
SELECT
    (SELECT count(*) - 1 FROM _processes)::INTEGER
        + row_number() OVER (ORDER BY w.parent_process_id, w.started_ns, w.pid)::INTEGER AS process_id,
    w.*,
    p.host,
    p.attempt,
    'loader_worker' AS role,
    if(p.exit_state = 'running' AND w.last_seen_ns > p.last_seen_ns - 5e9, 'running', 'unknown') AS exit_state
FROM workers w
LEFT JOIN _processes p ON p.process_id = w.parent_process_id
