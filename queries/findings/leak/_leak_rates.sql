-- How much each process has leaked on each device.
CREATE VIEW _leak_rates AS
SELECT process_id, device, sum(growth_bytes)::BIGINT AS growth_bytes FROM _leaks GROUP BY ALL
