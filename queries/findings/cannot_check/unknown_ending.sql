SELECT process_id FROM _endings WHERE ending = 'unknown' AND reported IS NULL
