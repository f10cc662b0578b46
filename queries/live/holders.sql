-- For each process and device, the bytes in each category and the largest holders, from `held`: schema.SUMMARY's holders.
WITH lines AS (
    SELECT
        process_id, device, _category(h.category, s.category) AS category, op, file, line, library_file, library_line,
        sum(bytes)::BIGINT AS bytes,
        bool_or(h.site_id <> 0 AND s.site_id IS NULL) AS has_new_sites
    FROM held h
    LEFT JOIN _sites s USING (process_id, site_id)
    GROUP BY ALL
)
SELECT
    process_id, device, category, sum(bytes)::BIGINT AS bytes, bool_or(has_new_sites) AS has_new_sites,
    max(struct_pack(bytes, category, op, file, line, library_file, library_line), $most) AS largest
FROM lines
GROUP BY ALL
