-- Gradients that no optimizer uses.
SELECT * FROM _unused_gradients ORDER BY gradient_bytes DESC, process_id, device
