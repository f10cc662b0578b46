-- `site_stats` for each merged call site, whatever the category, with the columns of `_sites`.
CREATE TABLE _merged_site_stats AS
WITH totals AS (
    SELECT
        process_id, device, merged_id AS site_id,
        sum(blocks) AS blocks,
        max(largest_bytes) > _leak_limits().varying_size * sum(bytes) / sum(blocks) AS size_varies,
        sum(backward_blocks) AS backward_blocks,
        sum(if(category IN ('optimizer_state', 'workspace'), blocks, 0)) AS lazy_blocks,
        min(first_ns) AS first_ns, max(last_ns) AS last_ns
    FROM site_stats
    JOIN _merged_sites USING (process_id, site_id)
    GROUP BY ALL
)
SELECT * EXCLUDE (category) FROM totals JOIN _sites USING (process_id, site_id)
