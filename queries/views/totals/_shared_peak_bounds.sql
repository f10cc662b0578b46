-- For each shared GPU, the highest total that the intervals prove, and the time range in which a higher one could
-- lie. Usually one process is busy and the others are idle, and then no events need to be read again.
CREATE TABLE _shared_peak_bounds AS
WITH sharers AS (SELECT gpu_id, process_id, ordinal FROM _peaks WHERE shares_gpu),
intervals AS (
    SELECT *
    FROM _intervals
    LEFT JOIN sharers USING (process_id, ordinal)
    WHERE gpu_id IS NOT NULL AND source <> 'window'
),
-- From each point on, the process holds between low and high. At the point itself it holds `known`.
points AS (
    SELECT gpu_id, process_id, file_id, start_ns AS ts_ns, start_seq AS seq, 0 AS point_order,
        min_bytes AS low, peak_bytes AS high, NULL AS known
    FROM intervals WHERE source = 'events'
    UNION ALL
    SELECT gpu_id, process_id, file_id, peak_ns, peak_seq, 1,
        if(source = 'events', min_bytes, 0), if(source = 'events', peak_bytes, 0), peak_bytes
    FROM intervals
    UNION ALL
    SELECT gpu_id, process_id, file_id, end_ns, end_seq, 2, end_bytes, end_bytes, NULL
    FROM intervals WHERE source = 'events'
    UNION ALL
    SELECT gpu_id, process_id, file_id, until_ns, last_seq, 3, 0, 0, NULL
    FROM _event_files JOIN sharers USING (process_id) WHERE until_ns IS NOT NULL
),
changes AS (
    SELECT *, low - lag(low, 1, 0) OVER own AS low_change, high - lag(high, 1, 0) OVER own AS high_change
    FROM points
    WINDOW own AS (PARTITION BY gpu_id, process_id ORDER BY ts_ns, seq, file_id, point_order)
),
totals AS (
    SELECT
        gpu_id, process_id, ts_ns, seq,
        sum(low_change) OVER everyone - low + known AS proven,
        sum(high_change) OVER everyone AS possible,
        lead(ts_ns, 1, ts_ns) OVER everyone AS next_ns
    FROM changes
    WINDOW everyone AS (PARTITION BY gpu_id ORDER BY ts_ns, process_id, seq, file_id, point_order ROWS UNBOUNDED PRECEDING)
),
best AS (
    SELECT DISTINCT ON (gpu_id) gpu_id, process_id, ts_ns, seq, proven AS allocated_bytes
    FROM totals
    WHERE proven IS NOT NULL
    ORDER BY gpu_id, proven DESC, ts_ns, process_id, seq
)
SELECT best.*, min(t.ts_ns) AS search_start_ns, max(t.next_ns) AS search_end_ns
FROM best
LEFT JOIN totals t ON t.gpu_id = best.gpu_id AND t.possible > best.allocated_bytes
GROUP BY ALL
ORDER BY best.gpu_id
