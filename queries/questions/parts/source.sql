-- The selected source code.
AND (process_id, site_id) IN (FROM _sites_at($file, $line))
AND (process_id, site_id) IN (FROM _sites_inside($call))
AND (process_id, site_id) IN (FROM _sites_during($region))
