-- Whether the selected processes ran long enough for growth to be told from warm-up.
SELECT count(*) FILTER (sufficient) AS sufficient, count(*) FILTER (NOT sufficient) AS too_short, max(steps) AS steps
FROM _leak_evidence
WHERE true
    AND _among(process_id, $process_ids)
