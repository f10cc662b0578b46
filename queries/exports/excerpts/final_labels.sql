-- The rows of `excerpt`, with each block under the last label that its whole file, `events`, gives it.
-- A block is labelled a gradient only later, in rows that the excerpt may lack.
WITH labels AS (
    SELECT allocation_id, arg_max(category, seq) AS category, arg_max(owner_id, seq) AS owner_id
    FROM events
    WHERE (_is_free(kind) OR kind = _kind('label')) AND seq > $last
    GROUP BY allocation_id
)
SELECT excerpt.* REPLACE (
    coalesce(labels.category, excerpt.category) AS category,
    coalesce(labels.owner_id, excerpt.owner_id) AS owner_id
)
FROM excerpt
LEFT JOIN labels ON labels.allocation_id = excerpt.allocation_id
    AND kind IN (_kind('alloc'), _kind('label'), _kind('live_block'))
ORDER BY seq, device, kind, excerpt.allocation_id, address
