-- The time ranges during which all of an RPC worker's open requests come from one line of one rank. Another host's
-- clock cannot be trusted, so for a remote caller only the callee's own times count.
CREATE TABLE _caller_spans AS
WITH requests AS (
    SELECT
        callee_process_id AS process_id,
        caller_rank,
        file AS caller_file,
        line AS caller_line,
        dense_rank() OVER (ORDER BY caller_rank, file, line) AS caller,
        if(a.host = b.host, start_ns, served_ns) AS start_ns,
        coalesce(if(a.host = b.host, greatest(end_ns, served_end_ns), served_end_ns), b.last_seen_ns) AS end_ns
    FROM rpc_calls r
    LEFT JOIN _processes a ON a.process_id = r.process_id
    JOIN _processes b ON b.process_id = callee_process_id
),
edges AS (
    SELECT process_id, caller, unnest([start_ns, end_ns]) AS ts_ns, unnest([1, -1]) AS change
    FROM requests
    WHERE start_ns < end_ns
),
spans AS (
    SELECT
        process_id,
        ts_ns AS start_ns,
        lead(ts_ns) OVER in_time AS end_ns,
        sum(sum(change)) OVER in_time AS open_requests,
        sum(sum(change * caller)) OVER in_time AS total,
        sum(sum(change * caller * caller)) OVER in_time AS squares
    FROM edges
    GROUP BY process_id, ts_ns
    WINDOW in_time AS (PARTITION BY process_id ORDER BY ts_ns)
)
SELECT
    process_id, start_ns, end_ns, caller_rank, caller_file, caller_line,
    -- Cells of 2^27 ns make the join with the blocks a hash join, which streams.
    unnest(generate_series(start_ns >> 27, end_ns >> 27)) AS cell
FROM spans
JOIN (SELECT DISTINCT caller, caller_rank, caller_file, caller_line FROM requests) ON caller * open_requests = total
WHERE open_requests > 0 AND open_requests * squares = total * total  -- the open callers' numbers have no variance
