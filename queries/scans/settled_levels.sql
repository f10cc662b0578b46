-- For each row of `unsettled`, the process's last event in that bucket of the timeline, up to the bucket's time.
SELECT rows.process_id, ordinal, bucket, max(seq) AS seq, arg_max(allocated, seq) AS allocated_bytes
FROM (
    SELECT rows.*, ordinal, (ts_ns - from_ns) // width_ns AS bucket
    FROM rows
    LEFT JOIN axes ON rows.process_id = axes.process_id AND device = ordinal
    WHERE _has_totals(kind) AND ts_ns >= from_ns
) rows
LEFT JOIN unsettled USING (process_id, ordinal, bucket)
WHERE ts_ns <= until_ns AND seq <= until_seq
GROUP BY ALL
