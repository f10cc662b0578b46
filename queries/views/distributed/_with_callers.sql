-- An RPC worker receives tensors before any Python runs, so those blocks have no stack and no caller.
-- They are attributed to a caller if it was the only one with a request in progress.
CREATE MACRO _with_callers(described) AS TABLE
SELECT
    b.* REPLACE (
        coalesce(b.caller_rank, r.caller_rank) AS caller_rank,
        coalesce(b.caller_file, r.caller_file) AS caller_file,
        coalesce(b.caller_line, r.caller_line) AS caller_line
    ),
    CASE WHEN b.caller_rank IS NOT NULL THEN true WHEN r.caller_rank IS NOT NULL THEN false END AS caller_exact
FROM query_table(described) b
LEFT JOIN _caller_spans r
    ON r.process_id = b.process_id
    AND r.cell = if(b.stack_id IS NULL AND b.caller_rank IS NULL, b.allocated_ns >> 27, NULL)
    AND b.allocated_ns >= r.start_ns AND b.allocated_ns < r.end_ns
