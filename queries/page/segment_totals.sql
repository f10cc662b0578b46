SELECT count(*) AS segments, sum(bytes) AS bytes, sum(free_bytes) AS free_bytes, max(bytes) AS largest_bytes
FROM segments
WHERE moment_id = $moment_id
