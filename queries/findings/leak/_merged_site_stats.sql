-- `site_stats` for each merged call site, whatever the category.
CREATE TABLE _merged_site_stats AS
SELECT
    process_id,
    device,
    merged_id AS site_id,
    sum(blocks) AS blocks,
    sum(bytes) AS bytes,
    max(largest_bytes) > 1.3 * sum(bytes) / sum(blocks) AS size_varies,
    sum(backward_blocks) AS backward_blocks,
    sum(if(category IN ('optimizer_state', 'workspace'), blocks, 0)) AS lazy_blocks,
    min(first_ns) AS first_ns,
    max(last_ns) AS last_ns
FROM site_stats
JOIN _merged_sites USING (process_id, site_id)
GROUP BY ALL
