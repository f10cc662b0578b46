-- Partial totals of the freed and the unfreed blocks.
CREATE VIEW _site_blocks AS
SELECT *, false AS live FROM _summary_site_frees
UNION ALL BY NAME
SELECT
    process_id, device::INTEGER AS ordinal, site_id, category AS label, end_state = 'live' AS live,
    count(*) AS blocks, sum(bytes)::BIGINT AS bytes, max(bytes) AS largest_bytes,
    min(allocated_step) AS first_step, max(allocated_step) AS last_step,
    min(allocated_ns) AS first_ns, max(allocated_ns) AS last_ns
FROM _unfreed_blocks
GROUP BY 1, 2, 3, 4, 5
