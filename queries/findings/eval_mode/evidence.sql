-- Steps that save every activation, because eval mode turned their checkpointing off.
SELECT process_id, rank, device, step, e.module, usual_bytes, peak_bytes, extra_bytes, op, file, line
FROM _eval_steps e
JOIN (SELECT process_id, rank FROM _processes) USING (process_id)
LEFT JOIN _sites USING (process_id, site_id)
ORDER BY extra_bytes DESC, process_id, device
