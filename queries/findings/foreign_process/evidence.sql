-- One row per GPU of the job on which something else held memory, when that was highest.
-- `pids` is NULL where NVML could not name it, as for a dead process's orphan or another container. All that is
-- known then is that the memory was in use before the job first touched the GPU, and stayed unexplained.
WITH ours AS (
    SELECT gpu_id, list_sort(list_distinct(list(rank))) AS ranks, list(process_id) AS process_ids, min(device) AS device
    FROM devices
    WHERE used AND gpu_id IS NOT NULL AND stray IS NOT true
    GROUP BY ALL
),
named AS (
    SELECT gpu_id, ts_ns, sum(bytes) AS foreign_bytes, list(pid ORDER BY bytes DESC) AS pids
    FROM gpu_ledger
    LEFT JOIN _use_before_job USING (gpu_id)
    WHERE part = 'foreign' AND ts_ns >= coalesce(first_ns, 0)
    GROUP BY ALL
    HAVING foreign_bytes >= _foreign_limits().least_bytes
),
unnamed AS (
    SELECT gpu_id, ts_ns, least(earlier_bytes, bytes) AS foreign_bytes
    FROM gpu_breakdown
    JOIN (FROM _use_before_job WHERE earlier_bytes IS NOT NULL) USING (gpu_id)
    WHERE $every_rank_is_here AND part = 'unattributed' AND process_id IS NULL
        AND foreign_bytes >= _foreign_limits().least_unnamed_bytes
)
SELECT
    gpu_id, host, gpu_index, device, ours.ranks, process_ids, pids, foreign_bytes, total_bytes, ts_ns,
    _is_another_job(foreign_bytes, total_bytes) AS is_fault
FROM (SELECT * FROM named UNION ALL BY NAME SELECT * FROM unnamed)
JOIN ours USING (gpu_id)
JOIN gpus USING (gpu_id)
QUALIFY row_number() OVER (PARTITION BY gpu_id ORDER BY foreign_bytes DESC, ts_ns) = 1
ORDER BY foreign_bytes DESC, gpu_id
