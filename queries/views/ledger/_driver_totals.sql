-- Running totals of what each process holds outside the allocator, for ASOF joins.
CREATE TABLE _driver_totals AS
SELECT
    process_id,
    device AS ordinal,
    coalesce(end_ns, ts_ns) AS ts_ns,
    bool_or(kind = 'context') OVER so_far AS has_context,
    sum(if(kind = 'context', bytes, NULL)) OVER so_far AS context_bytes,
    coalesce(bool_or(kind = 'context' AND estimated) OVER so_far, false) AS context_estimated,
    sum(if(kind <> 'context', bytes, NULL)) OVER so_far AS library_bytes,
    coalesce(bool_or(kind <> 'context' AND (estimated OR bytes IS NULL)) OVER so_far, false) AS library_estimated
FROM _raw_driver_calls
WINDOW so_far AS (PARTITION BY process_id, device ORDER BY coalesce(end_ns, ts_ns))
