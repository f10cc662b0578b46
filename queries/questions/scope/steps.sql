-- The steps that the selected processes ran.
SELECT
    min(step) AS first_step,
    max(step) AS last_step,
    greatest(max(step), (SELECT max(step) FROM windows WHERE at_step)) AS finished_steps
FROM steps
WHERE true
    AND _among(process_id, $process_ids)
