-- The waste of each line, on the device where it is largest, with the ranks that have it. Less than 1% is left out.
WITH lines AS (
    SELECT
        process_id, w.rank, device, kind, file, line, kept_by, sum(bytes)::BIGINT AS bytes, any_value(peak_bytes) AS peak_bytes,
        any_value(oom_id) IS NOT NULL AS at_oom,
        arg_max({'op': w.op, 'read': {'op': last_read_op, 'file': last_read_file, 'line': last_read_line}}, (w.bytes, w.site_id)) AS largest
    FROM waste w
    JOIN (SELECT process_id, device, peak_bytes, oom_id FROM _waste_moments) USING (process_id, device)
    GROUP BY process_id, w.rank, device, kind, file, line, kept_by
)
SELECT
    * EXCLUDE (largest), largest.op, largest.read,
    list_sort(list_distinct(list(rank) OVER alike)) AS ranks
FROM lines
WHERE bytes >= greatest(peak_bytes, (SELECT max(peak_bytes) FROM _waste_moments)) / 100
WINDOW alike AS (PARTITION BY kind, file, line, kept_by)
QUALIFY row_number() OVER (alike ORDER BY bytes DESC, process_id, device) = 1
ORDER BY bytes DESC, kind, file, line, kept_by
LIMIT $most
