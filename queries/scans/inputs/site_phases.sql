-- Each call site's phase, as _phase_name numbers them.
SELECT DISTINCT ON (process_id, site_id)
    process_id,
    site_id,
    list_position(['forward', 'backward', 'optimizer', 'other'], phase)::TINYINT AS phase
FROM _raw_sites
ORDER BY process_id, site_id
