-- Whether each process ran long enough for a leak to show.
CREATE TABLE _leak_evidence AS
SELECT
    process_id,
    max(step) AS steps,
    count(DISTINCT window_id) AS windows,
    coalesce(max(step) >= 9 OR count(DISTINCT window_id) FILTER (stretch = 'tail') >= 10, false) AS sufficient
FROM _peaks
LEFT JOIN _stretches USING (process_id)
GROUP BY process_id
