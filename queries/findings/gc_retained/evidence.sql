-- Tensors that were garbage at the peak, from sites whose blocks the cycle collector frees again and again.
SELECT * FROM _gc_totals ORDER BY waiting_bytes DESC, process_id, device
