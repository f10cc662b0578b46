SELECT process_id FROM _leak_evidence SEMI JOIN _outside_samples USING (process_id) WHERE NOT sufficient
