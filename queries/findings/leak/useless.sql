-- Memory that does not grow, but is kept alive for nothing.
SELECT * FROM _useless_memory ORDER BY wasted_bytes DESC, process_id, device
