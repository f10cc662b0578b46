SELECT process_id
FROM _run_lengths
SEMI JOIN (FROM _sites WHERE phase = 'backward') USING (process_id)
WHERE coalesce(steps, 0) < 2
