-- The sites whose blocks keep mostly free segments from being released.
SELECT
    process_id, rank, op, module, category, file, line,
    sum(bytes) AS bytes, sum(pinned_free_bytes)::BIGINT AS trapped_bytes
FROM _pins
WHERE _at(moment, gpu_id, oom_id, $gpu_moment, $host_moment, $oom_id)
    AND _among(process_id, $process_ids)
    AND _among(_place(gpu_id, device), $places)
GROUP BY ALL
ORDER BY trapped_bytes DESC, rank, file, line
