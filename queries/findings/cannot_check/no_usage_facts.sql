SELECT process_id FROM _processes ANTI JOIN _observed_processes USING (process_id)
