-- RPC requests by caller, callee, function and line, with what they allocated on the callee.
--
-- caller_rank      the rank that sent them
-- callee_rank      the rank that served them; NULL for a distributed backward pass
-- function         what was called; several are joined by commas
-- file             the caller's source file
-- calls            how many there were
-- unfinished       how many had not ended when the trace did
-- allocated_bytes  all that the callee allocated while serving them; NULL if nothing was tied to them
-- live_bytes       how much of that was still live at the end
WITH requests AS (
    SELECT
        caller_rank, callee_rank, file, line,
        string_agg(DISTINCT coalesce(function, kind), ', ' ORDER BY coalesce(function, kind)) AS function,
        count(*) AS calls, count(*) FILTER (outcome IS NULL) AS unfinished
    FROM rpc_calls
    WHERE (_among(process_id, $process_ids) OR _among(callee_process_id, $process_ids))
        AND _from_source(process_id, site_id, $file, $line)
        AND (_has_name(function, $call) OR _from_function(process_id, site_id, $call))
    GROUP BY ALL
),
served AS (
    SELECT (caller_rank, rank, caller_file, caller_line) AS request, sum(bytes) AS bytes, sum(live_bytes) AS live_bytes
    FROM site_stats
    JOIN (SELECT process_id, site_id, caller_rank, caller_file, caller_line FROM _sites) USING (process_id, site_id)
    WHERE caller_rank IS NOT NULL
    GROUP BY ALL
)
SELECT
    caller_rank, callee_rank, if($grouping = 'site', function, NULL) AS function,
    if($grouping = 'site', file, NULL) AS file, if($grouping = 'site', line, NULL) AS line,
    sum(calls) AS calls, sum(unfinished) AS unfinished, sum(bytes) AS allocated_bytes, sum(live_bytes) AS live_bytes
FROM requests
LEFT JOIN served ON request IS NOT DISTINCT FROM (caller_rank, callee_rank, file, line)
GROUP BY ALL
HAVING _within(sum(bytes), $min_bytes, $max_bytes)
ORDER BY allocated_bytes DESC, calls DESC, caller_rank, callee_rank, file, line
LIMIT $limit
