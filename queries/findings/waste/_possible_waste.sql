-- The devices whose rows of usage could add up to a finding. Asking this first saves most jobs the whole analysis.
CREATE VIEW _possible_waste AS
SELECT process_id, device
FROM _raw_block_usage
WHERE status <> 'needed' AND (seq - last_use_seq > 1 OR status = 'watched' OR read_bytes < requested_bytes OR source_bytes > 0 OR original_id > 0)
GROUP BY process_id, device, allocated_step
HAVING sum(requested_bytes) >= _waste_limits().least_step_bytes
