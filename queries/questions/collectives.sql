-- The collectives, sends and receives of each rank, largest first. Calls of one op, size and line share a row.
--
-- group_name   the process group
-- op           such as all_reduce
-- bytes        the size of each call: this rank's input. When grouped by op or rank, the largest
-- calls        how many there were
-- total_bytes  their sizes together
-- unfinished   how many were entered and never ended
-- seq          the first one's position among the rank's collectives in the group
-- start_ns     when the first one was entered
-- file         the caller's source file
WITH selected AS (
    SELECT
        rank, process_id, bytes, outcome, seq, start_ns,
        CASE WHEN $grouping != 'rank' THEN group_name END AS group_name,
        CASE WHEN $grouping != 'rank' THEN op END AS op,
        CASE WHEN $grouping IN ('site', 'call') THEN file END AS file,
        CASE WHEN $grouping IN ('site', 'call') THEN line END AS line,
        CASE $grouping WHEN 'site' THEN bytes WHEN 'call' THEN call_id END AS row_key
    FROM collectives
    LEFT JOIN (SELECT process_id, site_id, module, phase, category FROM _sites) USING (process_id, site_id)
    LEFT JOIN (SELECT process_id, device, gpu_id FROM _devices) USING (process_id, device)
    WHERE _selected_site()
        AND _in_steps(step, $steps, $min_step, $max_step)
        AND _within(start_ns, $since_ns, $until_ns)
        AND _within(bytes, $min_bytes, $max_bytes)
    QUALIFY _within(row_number() OVER (PARTITION BY process_id ORDER BY call_id DESC), NULL, $last)
)
SELECT
    rank, process_id, group_name, op, max(bytes) AS bytes, count(*) AS calls, sum(bytes) AS total_bytes,
    count(*) FILTER (outcome IS NULL) AS unfinished, min(seq) AS seq, min(start_ns) AS start_ns, file, line
FROM selected
GROUP BY rank, process_id, group_name, op, file, line, row_key
ORDER BY CASE WHEN $grouping != 'call' THEN max(bytes) END DESC, if($last IS NULL, min(seq), 0), rank, min(start_ns)
LIMIT $limit
