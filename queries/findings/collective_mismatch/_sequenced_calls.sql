-- Calls as they have to match. A sequence is a group's collectives, or what one member sends another under one tag,
-- and the calls with one `seq` in it belong together. They must agree in `signature`, `dtype` and `agreed_elements`.
CREATE VIEW _sequenced_calls AS
SELECT
    process_id, call_id, ts_ns, group_id, op, bytes, elements, peer, tag, site_id, thread, step, batch_id, sees_ends,
    device >= 0 AS on_gpu,
    CASE op WHEN 'send' THEN group_rank WHEN 'recv' THEN peer END AS sender,
    CASE op WHEN 'send' THEN peer WHEN 'recv' THEN group_rank END AS receiver,
    (hash(group_id, sender, receiver, tag) >> 1)::BIGINT AS sequence_id,
    coalesce(seq, pair_seq) AS seq,
    (if(receiver IS NULL, hash(op, peer, on_gpu), hash(on_gpu)) >> 1)::BIGINT AS signature,
    if(elements > 0, dtype, NULL) AS dtype,
    if(op IN ('all_gather', 'all_to_all'), agreed_elements, elements) AS agreed_elements
FROM _raw_collectives
JOIN _group_members USING (process_id, group_name)
WHERE coalesce(seq, pair_seq) IS NOT NULL
