-- Each member's part in its group's first unmatched collective, and what became of the member.
-- Durations are on the member's own clock.
SELECT
    (group_id >> 1)::BIGINT AS group_id, group_name, description, group_size, seq, c.rank, process_id,
    op, bytes, root, file, line, (signature >> 1)::BIGINT AS signature, in_training, step, start_ns, outcome,
    if(outcome = 'failed', end_ns, last_seen_ns) - start_ns AS waited_ns,
    ending, reported, is_blamed, idle_ns, last_seen_ns, steps
FROM _unmatched_calls c
JOIN _endings USING (process_id)
ORDER BY min(start_ns) OVER (PARTITION BY c.group_id), c.group_id, c.rank
