-- Totals of the freed blocks. A free event has all that is known of its block, so no join is needed.
SELECT
    process_id,
    device::INTEGER AS ordinal,
    site_id,
    category AS label,
    freed_in,
    step > allocated_step AS carried,
    count(*) AS blocks,
    sum(bytes)::BIGINT AS bytes,
    max(bytes) AS largest_bytes,
    sum((ts_ns - allocated_ns)::DOUBLE) AS lifetime_ns,
    max(ts_ns - allocated_ns) AS max_lifetime_ns,
    min(allocated_step) AS first_step,
    max(allocated_step) AS last_step,
    min(allocated_ns) AS first_ns,
    max(allocated_ns) AS last_ns
FROM event_rows
WHERE _is_free(kind)
GROUP BY 1, 2, 3, 4, 5, 6
