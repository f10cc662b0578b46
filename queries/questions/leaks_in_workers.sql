-- How the private memory of each DataLoader worker changed between its first sample and its last.
--
-- rank              the rank that the worker serves
-- process_id        the worker
-- bytes             the growth
-- first_bytes       its private memory in the first sample
-- last_bytes        its private memory in the last sample
-- bytes_per_second  the growth per second; NULL with a single sample
-- samples           how many samples there are
SELECT
    host, parent_rank AS rank, process_id, arg_max(private_bytes, ts_ns) - arg_min(private_bytes, ts_ns) AS bytes,
    arg_min(private_bytes, ts_ns) AS first_bytes, arg_max(private_bytes, ts_ns) AS last_bytes,
    (bytes * 1e9 / nullif(max(ts_ns) - min(ts_ns), 0))::BIGINT AS bytes_per_second, count(*) AS samples
FROM host_memory
WHERE role = 'loader_worker'
    AND (_among(process_id, $process_ids) OR _among(parent_process_id, $process_ids))
    AND _in_steps(step, $steps, $min_step, $max_step)
GROUP BY host, parent_rank, process_id
HAVING _within(bytes, $min_bytes, $max_bytes)
ORDER BY bytes DESC, rank, process_id
LIMIT $limit
