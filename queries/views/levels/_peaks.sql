CREATE TABLE _peaks AS
WITH highest AS (
    SELECT
        process_id,
        ordinal,
        arg_min(
            {
                'bytes': peak_bytes, 'ns': peak_ns, 'seq': peak_seq, 'step': peak_step, 'site_id': peak_site_id,
                'reserved': reserved_at_peak
            },
            (-peak_bytes, source = 'window', peak_seq, file_id)
        ) AS peak,
        max(peak_reserved) AS reserved,
        arg_max((end_bytes, end_reserved), (end_seq, source = 'events')) AS at_end
    FROM _intervals
    GROUP BY ALL
),
-- The recorder follows the peak even while it drops events, and keeps it in a file of its own.
kept AS (
    SELECT process_id, ordinal, max(reserved_so_far) AS reserved, max(peak_bytes) AS bytes
    FROM _summary_intervals
    SEMI JOIN (SELECT file_id FROM _summary_extents WHERE source = 'peak') USING (file_id)
    GROUP BY ALL
),
broken AS (
    SELECT process_id, bool_or(at_end) AS at_end FROM _noted_gaps GROUP BY ALL
)
SELECT
    process_id, host, rank, ordinal, device, gpu_id, gpu_uuid,
    peak.bytes AS peak_bytes, peak.ns AS peak_ns, peak.seq AS peak_seq, peak.step AS peak_step,
    peak.site_id AS peak_site_id, peak.reserved AS reserved_at_peak,
    if(highest.reserved < 0, NULL, greatest(highest.reserved, kept.reserved)) AS peak_reserved,
    highest.at_end[1] AS end_bytes,
    highest.at_end[2] AS end_reserved,
    broken.process_id IS NULL AS complete,
    complete OR (kept.bytes IS NOT NULL AND NOT broken.at_end) AS exact
FROM highest
LEFT JOIN kept USING (process_id, ordinal)
LEFT JOIN broken USING (process_id)
LEFT JOIN _devices USING (process_id, ordinal)
WHERE peak.bytes > 0 OR highest.reserved > 0
