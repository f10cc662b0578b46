-- The free events that have been read for the moments. As a step of a query that names it twice, it would be kept whole.
CREATE VIEW _known_frees AS
SELECT f.*, kind = _kind('free') AND allocation_id > first_seq AS is_only_row
FROM (FROM _summary_frees UNION ALL FROM _moment_frees) f
LEFT JOIN _event_files USING (file_id)
