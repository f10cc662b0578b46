-- The selected blocks that are live at the selected moments.
SELECT held.*, 1 AS blocks
FROM holders AS held
LEFT JOIN (SELECT process_id, site_id, module_class FROM _sites) USING (process_id, site_id)
WHERE true
    {parts/moment}
    {parts/block}
    AND step >= $born_min_step
    AND step <= $born_max_step
