-- What is live at each process's own peak. A call site with no frame in the user's code gets its library's line.
SELECT
    process_id, device, held.op, regexp_replace(held.module, '^((module|_orig_mod)\.)+', '') AS module, held.category,
    coalesce(held.file, innermost_file) AS file, coalesce(held.line, innermost_line) AS line, sum(bytes) AS bytes
FROM site_holders AS held
LEFT JOIN _sites USING (process_id, site_id)
WHERE moment = 'peak'
GROUP BY ALL
