-- How wide the logits are: the rows of the last matrix that a forward pass comes to.
SELECT module, regexp_extract(shape, '^\[(\d+), \d+\]$', 1)::BIGINT AS width
FROM _owners
JOIN (SELECT process_id, module, min(site_id) AS first_use FROM _sites WHERE phase = 'forward' GROUP BY ALL)
    USING (process_id, module)
WHERE regexp_full_match(shape, '\[\d+, \d+\]')
ORDER BY process_id, first_use DESC, owner_id
LIMIT 1
