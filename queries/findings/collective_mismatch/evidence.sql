-- Each member's part in the unmatched calls, and what became of the member. Durations are on the member's own clock.
SELECT
    c.* EXCLUDE (site_id), o.* EXCLUDE (process_id, site_id),
    _waited_ns(start_ns, end_ns, outcome, last_seen_ns) AS waited_ns,
    ending, reported, is_blamed, idle_ns, last_seen_ns, steps
FROM _unmatched_calls c
JOIN _endings USING (process_id)
LEFT JOIN _call_origins o USING (process_id, site_id)
ORDER BY min(start_ns) OVER (PARTITION BY sequence_id, seq), sequence_id, seq, c.rank
