-- The DataLoader of each process that has the most workers, and the line that iterates over it.
CREATE VIEW _busiest_loaders AS
SELECT DISTINCT ON (process_id)
    process_id,
    try_cast(entry ->> 'workers' AS INTEGER) AS workers,
    try_cast(entry ->> 'prefetch_factor' AS INTEGER) AS prefetch_factor,
    entry ->> 'file' AS file,
    try_cast(entry ->> 'line' AS INTEGER) AS line
FROM _listed_facts('loaders')
ORDER BY process_id, workers DESC, prefetch_factor DESC
