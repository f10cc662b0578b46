-- The blocks that were live during any of `intervals`, in order of allocation. `frees` has their free rows.
-- A block that no file of the intervals shows to be freed ends with the last of them that lists it.
WITH sightings AS (
    SELECT *, NULL::BIGINT AS listed_seq FROM frees
    UNION ALL BY NAME
    SELECT c.*, if(is_last, _never(), last_seq) AS listed_seq
    FROM _open_blocks c
    JOIN _event_files USING (file_id)
    SEMI JOIN intervals s ON c.file_id = s.file_id AND device = ordinal AND allocation_id <= end_seq
),
lives AS (
    SELECT
        process_id, allocation_id,
        coalesce(min(seq) FILTER (kind = _kind('free') AND listed_seq IS NULL OR kind = _kind('free_deferred')),
            min(if(_is_after_free(kind), seq - 0.5, NULL)), max(listed_seq) + 0.5)::DOUBLE AS freed,
        coalesce(max(seq) FILTER (_is_release(kind)), max(listed_seq) + 0.5)::DOUBLE AS released,
        arg_max({
            'requested': greatest(coalesce(_known(requested_bytes), bytes), 1), 'bytes': bytes, 'address': address,
            'stream': greatest(stream, 0), 'pool': greatest(pool, 0), 'step': allocated_step, 'site_id': site_id,
            'label': category, 'owner_id': owner_id, 'freed_in': freed_in
        }, seq) AS block
    FROM sightings
    GROUP BY ALL
)
SELECT
    allocation_id AS born,
    if(freed > $last_seq OR freed >= _never(), 'infinity'::DOUBLE, freed) AS freed,
    if(released > $last_seq OR released >= _never(), 'infinity'::DOUBLE, released) AS released,
    block.requested, block.bytes, block.address, block.stream, block.pool, block.step,
    _category(block.label, s.category) AS category,
    o.name AS owner,
    _freed_in(block.freed_in) AS freed_in,
    block.site_id
FROM lives l
LEFT JOIN _sites s ON s.process_id = l.process_id AND s.site_id = block.site_id
LEFT JOIN _owners o ON o.process_id = l.process_id AND o.owner_id = block.owner_id
ORDER BY born
