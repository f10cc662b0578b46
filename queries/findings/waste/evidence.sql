-- What each peak holds and does not need, by its fix.
SELECT * FROM _waste_groups ORDER BY wasted_bytes DESC, process_id, device, fix_key
