-- The fixes that lower the peak, by how much they save, and then what else the peak holds and does not need.
--
-- kind         the kind of finding; for a row with no fix, the kind of waste, as in the view `waste`
-- saves_bytes  how far a replay of the fix lowers the peak; NULL in a row with no fix
-- bytes        the memory that the row is about
-- kept_by      the variables that keep it alive, if any were found
-- file         the source file of the line that the row is about
-- fix          what to change; NULL if no change is known that lowers the peak by a tenth
WITH savings AS (
    SELECT unnest(from_json($savings, '[{
        "process_id": "INTEGER", "device": "VARCHAR", "kind": "VARCHAR", "saves_bytes": "BIGINT", "bytes": "BIGINT",
        "kept_by": "VARCHAR", "file": "VARCHAR", "line": "INTEGER", "fix": "VARCHAR", "site_ids": ["INTEGER"]
    }]'), max_depth := 2)
),
others AS (
    SELECT process_id, device, kind, sum(bytes)::BIGINT AS bytes, kept_by, file, line
    FROM waste
    JOIN _merged_sites USING (process_id, site_id)
    ANTI JOIN (SELECT process_id, device, unnest(site_ids) AS merged_id FROM savings) USING (process_id, device, merged_id)
    ANTI JOIN savings USING (process_id, device, kind, file, line)
    GROUP BY ALL
)
SELECT host, device, rank, process_id, kind, saves_bytes, bytes, kept_by, file, line, fix
FROM (FROM savings UNION ALL BY NAME FROM others)
JOIN (SELECT process_id, device, host, rank, gpu_id FROM _devices) USING (process_id, device)
WHERE _in_scope()
    AND _within(coalesce(saves_bytes, bytes), $min_bytes, $max_bytes)
ORDER BY saves_bytes DESC NULLS LAST, bytes DESC, process_id, device, kind, file, line, kept_by
LIMIT $limit
