-- Processes that ran out of host memory. The traceback keeps their tensors alive, so the end shows the failure.
SELECT o.*, 'cpu' AS device, allocated_bytes, categories, ops, lines, shapes, ram_bytes
FROM _host_ooms o
LEFT JOIN (SELECT process_id, moment_id, allocated_bytes FROM moments WHERE moment = 'end' AND device = 'cpu') USING (process_id)
LEFT JOIN _live_at_failure USING (moment_id)
LEFT JOIN (SELECT host, min(least(total_bytes, cgroup_limit_bytes)) AS ram_bytes FROM host_limits GROUP BY ALL) USING (host)
ORDER BY ts_ns, process_id
