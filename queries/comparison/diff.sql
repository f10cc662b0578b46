-- What each rank holds on each device at its peak in run A and in run B, largest change first.
-- `moves` gives the line of B that a line of A has become, and `pairs` says which processes are set side by side.
--
-- rank          the rank, in B if it is there
-- device        its name for the device
-- op            the outermost operator. This and the next five are NULL unless rows are grouped by them
-- module        the path in the model
-- category      what the memory is for
-- file          the source file in B, or in A for a line that B lacks
-- line          the line in that file
-- a_line        the same line's number in A; NULL if it holds nothing there
-- a_bytes       live at A's peak
-- b_bytes       live at B's peak
-- change_bytes  b_bytes minus a_bytes
WITH both_runs AS (
    SELECT
        pair, op, module, category, coalesce(b_file, file) AS file, coalesce(b_line, line) AS line, line AS a_line,
        line IS NOT NULL AND b_line IS NULL AS is_gone, bytes AS a_bytes, 0 AS b_bytes
    FROM a
    JOIN pairs ON (process_id, a.device) = (a_process_id, a_device)
    LEFT JOIN moves ON (file, line) = (a_file, moves.a_line)
    UNION ALL
    SELECT pair, op, module, category, file, line, NULL, false, 0, bytes
    FROM b
    JOIN pairs ON (process_id, b.device) = (b_process_id, b_device)
),
grouped AS (
    SELECT
        pair,
        CASE WHEN $grouping IN ('site', 'op') THEN op END AS op,
        CASE WHEN $grouping IN ('site', 'module') THEN module END AS module,
        CASE WHEN $grouping IN ('site', 'category') THEN category END AS category,
        CASE WHEN $grouping IN ('site', 'line') THEN file END AS file,
        CASE WHEN $grouping IN ('site', 'line') THEN line END AS line,
        $grouping IN ('site', 'line') AND is_gone AS is_gone,
        min(a_line) FILTER ($grouping IN ('site', 'line')) AS a_line,
        sum(a_bytes)::BIGINT AS a_bytes,
        sum(b_bytes)::BIGINT AS b_bytes
    FROM both_runs
    GROUP BY ALL
)
SELECT rank, device, op, module, category, file, line, a_line, a_bytes, b_bytes, b_bytes - a_bytes AS change_bytes
FROM grouped
JOIN pairs USING (pair)
WHERE a_bytes != b_bytes
ORDER BY abs(change_bytes) DESC, rank, device, file, line, op, module, category
