SELECT process_id FROM _processes ANTI JOIN _raw_observations USING (process_id)
