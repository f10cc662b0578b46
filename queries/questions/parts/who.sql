-- The selected processes.
AND process_id IN (SELECT unnest($process_ids::INTEGER[]))
