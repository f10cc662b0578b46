-- The call sites whose blocks could be `share` of their size: mostly unread results, and copies of something smaller.
CREATE TABLE _oversized_sites AS
-- A tensor that is created or loaded, and not computed, is data or a buffer, of which other runs may read more.
SELECT process_id, device, site_id, 'mostly_unread' AS kind, 'part' AS cause, site_id AS fix_site_id,
    most_read.read_bytes / most_read.requested_bytes AS share, most_read AS example
FROM _site_usage
JOIN _sites USING (process_id, site_id)
WHERE NOT is_needed AND most_read.reads > 0 AND most_read.last_use_step = most_read.allocated_step
    AND share <= _waste_limits().read_share
    AND (phase = 'forward' OR most_read.read_interval = 0) AND phase IN ('forward', 'other') AND origin IS DISTINCT FROM 'dataloader'
    AND NOT regexp_matches(op, '^aten::(new_)?(empty|zeros|ones|full|rand|normal|arange|eye|to$|_to_copy|pin_memory)')
UNION ALL
SELECT process_id, device, site_id, 'redundant_copy', 'expansion', least_copied.copy_site_id,
    least_copied.source_bytes / least_copied.requested_bytes AS share, least_copied
FROM _site_usage
JOIN _sites USING (process_id, site_id)
WHERE NOT is_needed AND phase IN ('forward', 'other') AND share <= 1 / _waste_limits().copy_ratio
