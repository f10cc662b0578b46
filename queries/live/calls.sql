-- The line of each call site of a collective.
SELECT process_id, site_id, file, line FROM _sites WHERE collective IS NOT NULL
