-- The steps that the selected processes ran.
SELECT
    min(step) AS first_step,
    max(step) AS last_step,
    (SELECT max(step) FROM windows WHERE at_step) AS last_window,
    greatest(last_step, last_window) AS finished_steps
FROM steps
WHERE true
    {parts/who}
