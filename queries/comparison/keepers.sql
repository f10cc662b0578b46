-- The keepers that grew or shrank, for the pairs that have a heap scan in both runs, largest change first.
WITH in_a AS (SELECT pair, path, bytes FROM a JOIN pairs ON (process_id, a.device) = (a_process_id, a_device)),
in_b AS (SELECT pair, path, bytes FROM b JOIN pairs ON (process_id, b.device) = (b_process_id, b_device)),
grouped AS (
    SELECT pair, path, sum(a_bytes)::BIGINT AS a_bytes, sum(b_bytes)::BIGINT AS b_bytes
    FROM (SELECT pair, path, bytes AS a_bytes, 0 AS b_bytes FROM in_a UNION ALL SELECT pair, path, 0, bytes FROM in_b)
    WHERE pair IN (SELECT pair FROM in_a INTERSECT SELECT pair FROM in_b)
    GROUP BY ALL
)
SELECT rank, device, path, a_bytes, b_bytes, b_bytes - a_bytes AS change_bytes
FROM grouped
JOIN pairs USING (pair)
WHERE a_bytes != b_bytes
ORDER BY abs(change_bytes) DESC, rank, device, path
