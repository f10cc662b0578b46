-- The call sites whose blocks keep mostly free segments from being released.
SELECT
    process_id, rank, op, module, category, file, line,
    sum(bytes) AS bytes, sum(pinned_free_bytes)::BIGINT AS trapped_bytes
FROM _pins
WHERE _at_moment() AND _in_scope()
GROUP BY ALL
ORDER BY trapped_bytes DESC, rank, file, line
