-- Tensors that were garbage at the peak, from call sites whose blocks the garbage collector frees again and again.
SELECT * FROM _gc_totals ORDER BY waiting_bytes DESC, process_id, device
