-- The API's "places", which the page can draw over time:
-- each GPU in use, each host's RAM, and each process's CPU and pinned tensors.
CREATE TABLE _page_places AS
WITH hosts AS (
    SELECT
        'host' AS kind, host, min(process_id) AS number, list_sort(list_distinct(list(rank))) AS ranks, true AS exact,
        max(bytes) AS peak_bytes, arg_min(ts_ns, (-bytes, ts_ns)) AS peak_ns, min(ts_ns) AS from_ns, max(ts_ns) AS to_ns,
        min(least(cgroup_limit_bytes, total_bytes)) AS limit_bytes
    FROM (
        SELECT host, process_id, rank FROM _processes
        UNION ALL BY NAME FROM _host_totals
        UNION ALL BY NAME SELECT host, cgroup_limit_bytes, total_bytes FROM host_limits
    )
    GROUP BY host
),
of_tensors AS (
    SELECT
        'gpu' AS kind, p.gpu_id AS number, p.host, p.gpu_index, names, ranks, p.total_bytes AS limit_bytes,
        if(processes > 0, allocated_bytes, NULL) AS peak_bytes, ts_ns AS peak_ns, exact
    FROM gpu_peaks p
    JOIN gpus USING (gpu_id)
    UNION ALL BY NAME
    SELECT
        device AS kind, process_id AS number, host, list_distinct([rank]) AS ranks,
        peak_allocated_bytes AS peak_bytes, peak_ns, exact
    FROM peaks
    WHERE gpu_id IS NULL
)
SELECT kind || '-' || number AS place, *
FROM (
    SELECT * REPLACE (if(training_ns <= peak_ns, training_ns, NULL) AS training_ns)
    FROM of_tensors
    LEFT JOIN _page_time_ranges USING (kind)
    UNION ALL BY NAME
    FROM hosts WHERE peak_bytes IS NOT NULL
)
