-- The collectives, sends and receives of each rank, largest first. Calls of one op, size and line share a row.
--
-- rank         the calling rank
-- process_id   its process
-- group_name   the process group
-- op           such as all_reduce
-- bytes        the size of each call: this rank's input. When grouped by op or rank, the largest
-- calls        how many there were
-- total_bytes  their sizes together
-- unfinished   how many were entered and never ended
-- seq          the first one's place among the rank's collectives in the group
-- start_ns     when the first one was entered
-- file         the caller's source file
-- line         its line
WITH selected AS (
    SELECT
        rank, process_id, bytes, outcome, seq, start_ns,
        CASE WHEN $grouping != 'rank' THEN group_name END AS group_name,
        CASE WHEN $grouping != 'rank' THEN op END AS op,
        CASE WHEN $grouping IN ('site', 'call') THEN file END AS file,
        CASE WHEN $grouping IN ('site', 'call') THEN line END AS line,
        CASE $grouping WHEN 'site' THEN bytes WHEN 'call' THEN call_id END AS apart
    FROM collectives
    LEFT JOIN (SELECT process_id, site_id, module, phase FROM _sites) USING (process_id, site_id)
    LEFT JOIN (SELECT process_id, device, _place(gpu_id, device) AS place FROM _devices) USING (process_id, device)
    WHERE true
        AND _among(process_id, $process_ids)
        AND _from_source(process_id, site_id, $file, $line, $call, $region)
        AND _from_op(op, $op, $exclude_op)
        AND _from_module(process_id, module, $module, $exclude_module)
        AND _one_of(phase, $phase, $exclude_phase)
        AND _in_steps(step, $steps, $min_step, $max_step)
        AND _among(place, $named_places)
        AND _within(start_ns, $since_ns, $until_ns)
        AND _within(bytes, $min_bytes, $max_bytes)
)
SELECT
    rank, process_id, group_name, op, max(bytes) AS bytes, count(*) AS calls, sum(bytes) AS total_bytes,
    count(*) FILTER (outcome IS NULL) AS unfinished, min(seq) AS seq, min(start_ns) AS start_ns, file, line
FROM selected
GROUP BY rank, process_id, group_name, op, file, line, apart
ORDER BY CASE WHEN $grouping != 'call' THEN max(bytes) END DESC, min(seq), rank, min(start_ns)
LIMIT $limit
