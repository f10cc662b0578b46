-- One row per rank that peaks well above a typical peer, with the line that accounts for most of the difference.
-- `occasion` is set where correct jobs do the same: one rank prepares something, evaluates, or draws a long batch.
WITH levels AS (
    SELECT
        process_id, p.rank, device, work, gpu_id IS NULL AS on_host, peak_allocated_bytes AS peak_bytes,
        peak_step, peak_ns
    FROM peaks p
    JOIN (SELECT process_id, device, own FROM devices) USING (process_id, device)
    JOIN _rank_work USING (process_id)
    WHERE work IS NOT NULL AND (own OR device = 'cpu') AND process_id NOT IN (
        SELECT process_id FROM _processes WHERE _not_recorded(missing, ['cuda_allocations', 'cuda_blocks']) AND own
    )
    QUALIFY row_number() OVER (PARTITION BY process_id ORDER BY own DESC) = 1
),
typical AS (
    SELECT work, on_host, process_id AS peer_id, rank AS peer_rank, device AS peer_device, peak_bytes AS peer_peak_bytes
    FROM levels
    WINDOW peers AS (PARTITION BY work, on_host)
    QUALIFY row_number() OVER (peers ORDER BY peak_bytes, rank) = (count(*) OVER peers + 1) // 2
),
-- A peer that has not come as far, or whose peak may lie in missing events, proves nothing.
heavy AS (
    SELECT l.*, t.* EXCLUDE (work, on_host), peak_bytes - peer_peak_bytes AS excess_bytes
    FROM levels l
    JOIN typical t USING (work, on_host)
    JOIN peaks p ON p.process_id = peer_id AND p.device = peer_device
    JOIN _endings e ON e.process_id = peer_id
    WHERE p.exact AND (e.ending IN ('clean', 'stopped') OR e.steps > l.peak_step)
        AND (
            (excess_bytes >= _imbalance_limits().least_bytes
                AND peak_bytes >= _imbalance_limits().least_ratio * peer_peak_bytes)
            OR (excess_bytes >= _imbalance_limits().large_bytes
                AND peak_bytes >= _imbalance_limits().large_ratio * peer_peak_bytes)
        )
),
lines AS (
    SELECT process_id, device, file, line, sum(bytes) AS bytes, arg_max(phase, bytes) AS phase, max(largest_bytes) AS largest_bytes
    FROM (
        SELECT process_id, device, file, line, bytes, phase FROM site_holders WHERE moment = 'peak'
        UNION ALL BY NAME SELECT process_id, device, file, line, largest_bytes FROM site_stats
    )
    GROUP BY ALL
),
usual AS (
    SELECT process_id, device, median(peak_bytes) AS usual_bytes FROM windows WHERE at_step GROUP BY ALL
        HAVING count(*) >= _imbalance_limits().least_steps
),
-- A peer that put the same line's tensors on the wrong GPU is lighter only for that reason.
on_wrong_gpu AS (
    SELECT process_id AS peer_id, file, line
    FROM lines
    SEMI JOIN (SELECT process_id, device FROM devices WHERE stray) USING (process_id, device)
)
SELECT
    h.* EXCLUDE (work, on_host, peak_ns),
    own.file, own.line,
    own.bytes AS line_bytes,
    coalesce(peer.bytes, 0) AS peer_line_bytes,
    CASE
        WHEN peer.largest_bytes IS NULL THEN 'alone'
        WHEN own.largest_bytes > _imbalance_limits().alike_ratio * peer.largest_bytes THEN 'larger'
        ELSE 'more'
    END AS difference,
    CASE
        WHEN peak_ns < least(first_forward_ns, first_backward_ns) AND own.phase = 'other' THEN 'in_setup'
        WHEN usual.usual_bytes < _imbalance_limits().alike_ratio * usual_peer.usual_bytes
            AND (difference = 'larger' OR own.phase = 'forward')
            THEN 'rarely'
    END AS occasion
FROM heavy h
JOIN lines own USING (process_id, device)
LEFT JOIN _activity USING (process_id)
LEFT JOIN usual USING (process_id, device)
LEFT JOIN usual usual_peer ON (usual_peer.process_id, usual_peer.device) = (peer_id, peer_device)
LEFT JOIN lines peer
    ON (peer.process_id, peer.device, peer.file, peer.line) IS NOT DISTINCT FROM (peer_id, peer_device, own.file, own.line)
WHERE own.bytes IS NOT NULL
QUALIFY row_number() OVER (PARTITION BY h.process_id ORDER BY line_bytes - peer_line_bytes DESC, own.line) = 1
    AND NOT EXISTS (SELECT 1 FROM on_wrong_gpu m WHERE (m.peer_id, m.file, m.line) = (h.peer_id, own.file, own.line))
ORDER BY excess_bytes DESC, rank
