-- The stacks of some sites.
SELECT process_id, site_id, stack
FROM sites
SEMI JOIN wanted_sites USING (process_id, site_id)
