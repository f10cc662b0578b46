SELECT process_id FROM _processes WHERE NOT EXISTS (FROM _raw_host_samples)
