-- The heap scans that a thinned bundle keeps: those that answers use, and those of each process's first and last OOMs.
SELECT process_id, census_id FROM _chosen_heap_scans
UNION
SELECT process_id, census_id
FROM _raw_censuses
WHERE reason = 'oom'
QUALIFY row_number() OVER (PARTITION BY process_id ORDER BY census_id) <= 3
    OR census_id = max(census_id) OVER (PARTITION BY process_id)
