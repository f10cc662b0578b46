-- The call sites whose blocks keep mostly free segments from being released.
SELECT
    process_id, rank, op, module, category, file, line,
    sum(bytes) AS bytes, sum(blocked_free_bytes)::BIGINT AS trapped_bytes
FROM _segment_blockers
WHERE _at_moment() AND _in_scope()
GROUP BY ALL
ORDER BY trapped_bytes DESC, rank, file, line
