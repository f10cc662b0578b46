-- What rows are grouped by. The other columns are NULL.
CASE WHEN list_contains($keys, 'op') THEN op END AS op,
CASE WHEN list_contains($keys, 'module') THEN module END AS module,
CASE WHEN list_contains($keys, 'category') THEN category END AS category,
CASE WHEN list_contains($keys, 'phase') THEN phase END AS phase,
CASE WHEN list_contains($keys, 'file') THEN file END AS file,
CASE WHEN list_contains($keys, 'line') THEN line END AS line
