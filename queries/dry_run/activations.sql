-- What each step saved for its backward passes. It is the same in every step unless the sizes of the data vary.
SELECT pid, step, sum(requested_bytes)::BIGINT AS bytes
FROM allocations
JOIN (SELECT process_id, pid FROM processes) USING (process_id)
WHERE category = 'activation' AND starts_with(device, 'cuda')
GROUP BY ALL
