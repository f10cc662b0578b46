-- The rows of an answer, in their order, each with its call site's stack.
SELECT * EXCLUDE (position)
FROM (SELECT *, row_number() OVER () AS position FROM answer_rows)
LEFT JOIN (SELECT process_id, site_id, stack FROM sites) USING (process_id, site_id)
ORDER BY position
