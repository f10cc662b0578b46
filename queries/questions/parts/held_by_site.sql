-- What the selected sites hold at the selected moments.
SELECT held.*, NULL::BIGINT AS allocation_id, NULL::INTEGER AS step, NULL::VARCHAR AS owner
FROM site_holders AS held
LEFT JOIN (SELECT process_id, site_id, module_class FROM _sites) USING (process_id, site_id)
WHERE true
    {parts/moment}
    {parts/block}
