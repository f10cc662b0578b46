-- The DataLoader of a process that has the most workers, and the line that iterates over it.
SELECT
    try_cast(entry ->> 'workers' AS INTEGER) AS workers,
    try_cast(entry ->> 'prefetch_factor' AS INTEGER) AS prefetch_factor,
    entry ->> 'file' AS file,
    try_cast(entry ->> 'line' AS INTEGER) AS line
FROM _listed_facts('loaders')
WHERE process_id = $process_id
ORDER BY workers DESC, prefetch_factor DESC
LIMIT 1
