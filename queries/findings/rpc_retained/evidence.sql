-- One row per worker, device and calling line whose results were nearly all still held at the worker's peak, while
-- the worker counted that many RRefs or autograd contexts. A line after which the work goes on was setting up.
WITH requests AS (
    SELECT
        callee_process_id AS process_id, caller_rank, file AS caller_file, line AS caller_line,
        count(*) AS requests, bool_or(kind = 'remote') AS makes_rrefs, mode(function) AS function, max(start_ns) AS last_ns
    FROM rpc_calls
    WHERE kind IN ('remote', 'rpc_sync', 'rpc_async')
    GROUP BY ALL
    HAVING requests >= _rpc_limits().least_requests
),
afterwards AS (
    SELECT r.*, count(c.request_id) AS later_requests
    FROM requests r
    LEFT JOIN rpc_calls c ON c.callee_process_id = r.process_id AND c.caller_rank = r.caller_rank AND c.start_ns > last_ns
    GROUP BY ALL
),
held AS (
    SELECT
        process_id, rank, device, site_id, caller_rank, caller_file, caller_line, caller_exact, file, line,
        sum(bytes) AS bytes, count(*) AS blocks
    FROM holders
    WHERE moment = 'peak' AND caller_rank IS NOT NULL AND owner IS NULL AND category <> 'workspace'
    GROUP BY ALL
),
made AS (
    SELECT process_id, device, site_id, sum(blocks) AS made FROM site_stats GROUP BY ALL
),
counted AS (
    SELECT process_id, max(owned_rrefs) AS owned_rrefs, max(autograd_contexts) AS autograd_contexts
    FROM rpc_state
    GROUP BY ALL
)
SELECT
    process_id, rank, device, caller_rank, caller_file, caller_line, function, requests, owned_rrefs, autograd_contexts,
    if(autograd_contexts >= requests / 2 AND (NOT makes_rrefs OR owned_rrefs < requests / 2), 'contexts', 'rrefs')
        AS kept_by,
    sum(bytes) AS held_bytes,
    arg_max_null(file, bytes) AS file,
    arg_max_null(line, bytes) AS line,
    list(DISTINCT merged_id ORDER BY merged_id) AS site_ids  -- as a leak has them, which this explains
FROM held
JOIN afterwards USING (process_id, caller_rank, caller_file, caller_line)
JOIN counted USING (process_id)
LEFT JOIN made USING (process_id, device, site_id)
LEFT JOIN _merged_sites USING (process_id, site_id)
-- Tensors that arrived with a request share a call site with all others that did.
WHERE blocks >= _rpc_limits().held_share * if(caller_exact, greatest(made, _rpc_limits().least_requests), requests)
    AND later_requests < requests / 2
    AND greatest(owned_rrefs, autograd_contexts) >= requests / 2
GROUP BY ALL
HAVING held_bytes >= _rpc_limits().least_bytes
ORDER BY held_bytes DESC, rank
