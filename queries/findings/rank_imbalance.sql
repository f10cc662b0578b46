-- One row per rank that peaks well above a typical peer, with the line that accounts for most of the difference.
WITH levels AS (
    SELECT process_id, p.rank, device, work, gpu_id IS NULL AS on_host, peak_allocated_bytes AS peak_bytes, peak_step
    FROM peaks p
    JOIN (SELECT process_id, device, own FROM devices) USING (process_id, device)
    JOIN _rank_work USING (process_id)
    WHERE work IS NOT NULL AND (own OR device = 'cpu')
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
    WHERE p.exact AND (e.ending = 'clean' OR e.steps > l.peak_step)
        AND (
            (excess_bytes >= $least_bytes AND peak_bytes >= $least_ratio * peer_peak_bytes)
            OR (excess_bytes >= $large_bytes AND peak_bytes >= $large_ratio * peer_peak_bytes)
        )
),
lines AS (
    SELECT process_id, device, file, line, sum(bytes) AS bytes, arg_max(op, bytes) AS op
    FROM site_holders
    WHERE moment = 'peak'
    GROUP BY ALL
),
habits AS (
    SELECT process_id, device, file, line, max(largest_bytes) AS largest_bytes FROM site_stats GROUP BY ALL
)
SELECT
    h.* EXCLUDE (work, on_host),
    own.file, own.line, own.op,
    own.bytes AS line_bytes,
    coalesce(peer.bytes, 0) AS peer_line_bytes,
    CASE
        WHEN theirs.largest_bytes IS NULL THEN 'alone'
        WHEN ours.largest_bytes > 1.1 * theirs.largest_bytes THEN 'larger'
        ELSE 'more'
    END AS difference
FROM heavy h
JOIN lines own USING (process_id, device)
LEFT JOIN lines peer
    ON (peer.process_id, peer.device, peer.file, peer.line) IS NOT DISTINCT FROM (peer_id, peer_device, own.file, own.line)
LEFT JOIN habits theirs
    ON (theirs.process_id, theirs.device, theirs.file, theirs.line)
    IS NOT DISTINCT FROM (peer_id, peer_device, own.file, own.line)
LEFT JOIN habits ours
    ON (ours.process_id, ours.device, ours.file, ours.line)
    IS NOT DISTINCT FROM (h.process_id, h.device, own.file, own.line)
QUALIFY row_number() OVER (PARTITION BY h.process_id ORDER BY line_bytes - peer_line_bytes DESC, own.line) = 1
ORDER BY excess_bytes DESC, rank
