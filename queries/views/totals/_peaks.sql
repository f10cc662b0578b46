-- What `peaks` shows, with unknown values still -1, and with the columns that only other queries need.
CREATE TABLE _peaks AS
WITH highest AS (
    SELECT
        process_id,
        ordinal,
        arg_min(
            struct_pack(peak_bytes, peak_ns, peak_seq, peak_step, peak_site_id, reserved_at_peak),
            (-peak_bytes, source = 'window', peak_seq, file_id)
        ) AS peak,
        max(peak_reserved) AS reserved,
        arg_max(struct_pack(end_bytes, end_reserved), (end_seq, source = 'events')) AS ending
    FROM _intervals
    GROUP BY ALL
),
-- The recorder follows the peak even while it drops events, and keeps it in a file of its own.
peak_files AS (
    SELECT process_id, ordinal, max(reserved_so_far) AS peak_file_reserved, max(peak_bytes) AS peak_file_bytes
    FROM _summary_intervals
    SEMI JOIN (SELECT file_id FROM _summary_extents WHERE source = 'peak') USING (file_id)
    GROUP BY ALL
)
SELECT
    process_id, host, rank, ordinal, device, gpu_id, gpu_uuid, peak.*, ending.*, peak_file_bytes,
    if(reserved < 0, NULL, greatest(reserved, peak_file_reserved)) AS peak_reserved,
    gap_at_end IS NULL AS complete,
    complete OR (peak_file_bytes IS NOT NULL AND NOT gap_at_end) AS exact,
    count(gpu_id) OVER (PARTITION BY gpu_id) > 1 AS shares_gpu
FROM highest
LEFT JOIN peak_files USING (process_id, ordinal)
LEFT JOIN (SELECT process_id, bool_or(at_end) AS gap_at_end FROM _gaps GROUP BY ALL) USING (process_id)
LEFT JOIN _devices USING (process_id, ordinal)
WHERE peak.peak_bytes > 0 OR reserved > 0
