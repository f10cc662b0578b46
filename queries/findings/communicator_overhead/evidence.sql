-- One row per process and GPU on which NCCL's buffers for several process groups were large, at their highest.
-- A group is redundant if an earlier one has the same ranks.
WITH calls AS (
    SELECT
        *,
        sum(bytes) OVER (PARTITION BY process_id, device ORDER BY start_ns ROWS UNBOUNDED PRECEDING) AS level_bytes
    FROM driver_calls
    WHERE kind = 'communicator' AND bytes IS NOT NULL
),
highest AS (
    SELECT process_id, device, max(level_bytes) AS nccl_bytes, arg_max(start_ns, (level_bytes, -start_ns)) AS peak_ns
    FROM calls
    GROUP BY ALL
),
-- A release does not say whose it is. The groups that are still there are taken to be the latest.
live AS (
    SELECT
        process_id, rank, device, group_name, nccl_bytes,
        sum(bytes) AS bytes, min(start_ns) AS start_ns, arg_min(file, start_ns) AS file, arg_min(line, start_ns) AS line
    FROM calls c
    JOIN highest USING (process_id, device)
    WHERE c.bytes > 0 AND c.start_ns <= peak_ns AND group_name IS NOT NULL
    GROUP BY process_id, rank, device, group_name, nccl_bytes
    QUALIFY sum(sum(c.bytes)) OVER (PARTITION BY process_id, device ORDER BY min(c.start_ns) DESC) - sum(c.bytes) / 2 < nccl_bytes
),
compared AS (
    SELECT
        *,
        members IS NOT NULL AND row_number() OVER (PARTITION BY process_id, device, members ORDER BY start_ns) > 1
            AS is_redundant
    FROM live
    LEFT JOIN (SELECT process_id, group_name, max(hash(ranks)) AS members FROM _raw_groups GROUP BY ALL)
        USING (process_id, group_name)
)
SELECT
    process_id, rank, device, nccl_bytes,
    count(*) AS groups,
    min(bytes) AS smallest_bytes,
    max(bytes) AS largest_bytes,
    count(*) FILTER (is_redundant) AS redundant_groups,
    sum(bytes) FILTER (is_redundant) AS redundant_bytes,
    arg_max_null(file, (is_redundant, start_ns)) AS file,
    arg_max_null(line, (is_redundant, start_ns)) AS line
FROM compared
GROUP BY ALL
HAVING groups >= _communicator_limits().least_groups AND nccl_bytes >= _communicator_limits().least_bytes
ORDER BY redundant_groups DESC, nccl_bytes DESC, rank
