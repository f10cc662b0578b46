-- Every point of every counter, track by track. A track belongs to a process or to a GPU.
-- Allocator levels are given event by event for the processes in $exact, and as each interval's peak and end otherwise.
-- A snapshot with no clock is spread out at one event a microsecond.
WITH levels AS (
    SELECT process_id, _device_name(device) AS device, ts_ns, seq, allocated, nullif(reserved, -1) AS reserved
    FROM _events
    WHERE list_contains($exact, process_id) AND _has_totals(kind)
        AND kind NOT IN (_kind('free_completed'), _kind('label'))
    UNION ALL
    SELECT process_id, device, peak_ns, peak_seq, peak_allocated_bytes, peak_reserved_bytes
    FROM timeline
    WHERE NOT list_contains($exact, process_id)
    UNION ALL
    SELECT process_id, device, end_ns, peak_seq + 1, end_allocated_bytes, end_reserved_bytes
    FROM timeline
    WHERE NOT list_contains($exact, process_id) AND (end_ns > peak_ns OR end_ns IS NULL)
),
timed AS (
    SELECT * REPLACE (CASE WHEN ts_ns > 0 THEN ts_ns ELSE seq * 1000 END AS ts_ns) FROM levels
),
points AS (
    SELECT process_id, device || ' allocated' AS track, ts_ns, seq, allocated AS bytes FROM timed
    UNION ALL BY NAME
    SELECT process_id, device || ' reserved' AS track, ts_ns, seq, reserved AS bytes FROM timed
    UNION ALL BY NAME
    SELECT process_id, 'host RSS' AS track, ts_ns, rss_bytes AS bytes FROM host_memory
    UNION ALL BY NAME
    SELECT gpu_id, 'used (NVML)' AS track, ts_ns, used_bytes AS bytes FROM gpu_samples
    UNION ALL BY NAME
    SELECT gpu_id, part AS track, ts_ns, coalesce(sum(bytes), 0)::BIGINT AS bytes
    FROM (SELECT DISTINCT gpu_id, part FROM gpu_ledger)
    JOIN gpu_samples USING (gpu_id)
    LEFT JOIN gpu_ledger USING (gpu_id, ts_ns, part)
    GROUP BY gpu_id, part, ts_ns
)
SELECT process_id, gpu_id, track, ts_ns, bytes
FROM points
WHERE bytes IS NOT NULL AND ts_ns > 0
QUALIFY bytes IS DISTINCT FROM lag(bytes) OVER (PARTITION BY process_id, gpu_id, track ORDER BY ts_ns, seq)
ORDER BY process_id, gpu_id, track, ts_ns, seq
