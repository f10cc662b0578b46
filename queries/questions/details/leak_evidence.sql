-- Whether the selected processes ran long enough for growth to be told from warm-up.
SELECT count(*) FILTER (sufficient) AS sufficient, count(*) FILTER (NOT sufficient) AS too_short, max(steps) AS steps
FROM _run_lengths
WHERE true
    AND _among(process_id, $process_ids)
