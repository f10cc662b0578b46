SELECT process_id FROM devices ANTI JOIN gpu_samples USING (gpu_id) WHERE gpu_id IS NOT NULL AND used
