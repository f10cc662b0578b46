-- The two calls of each swap on each rank, in that rank's order, and whether the rank got any further.
WITH calls AS (
    SELECT swap_id, process_id, unnest([first_id, second_id]) AS call_id, second_id FROM _swapped_calls
),
latest AS (
    SELECT process_id, max(call_id) AS last_id FROM _raw_collectives SEMI JOIN _swapped_calls USING (process_id) GROUP BY ALL
)
SELECT
    swap_id, e.rank, process_id, call_id, group_name, description, c.seq, op, bytes, c.on_gpu, step, file, line,
    ts_ns AS start_ns, end_ns, _waited_ns(ts_ns, end_ns, outcome, last_seen_ns) AS waited_ns,
    timed_out, second_id = last_id AS is_last,
    if(r.call_id IS NULL, 'completed', outcome) AS outcome,
    ending, reported, idle_ns
FROM calls
JOIN _sequenced_calls c USING (process_id, call_id)
JOIN _group_members USING (process_id, group_id)
JOIN latest USING (process_id)
JOIN _endings e USING (process_id)
LEFT JOIN _recent_calls r USING (process_id, call_id)
LEFT JOIN (SELECT process_id, site_id, file, line FROM _sites) USING (process_id, site_id)
ORDER BY min(ts_ns) OVER (PARTITION BY swap_id), swap_id, e.rank, call_id
