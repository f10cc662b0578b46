SELECT process_id FROM _run_lengths SEMI JOIN _outside_samples USING (process_id) WHERE NOT sufficient
