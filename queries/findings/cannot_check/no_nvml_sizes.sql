SELECT process_id FROM devices ANTI JOIN _outside_samples USING (process_id, device) WHERE gpu_id IS NOT NULL AND used
