-- What is marked on each place's timeline. Steps and collectives are those of its first own process.
WITH members AS (
    SELECT * FROM _page_members JOIN ranges USING (place)
),
main AS (
    SELECT DISTINCT ON (place) * FROM members ORDER BY place, own DESC, rank NULLS LAST, process_id
),
step_starts AS (
    SELECT process_id, step, min(ts_ns) AS ts_ns
    FROM (
        SELECT process_id, step, ts_ns FROM windows WHERE at_step
        UNION ALL
        SELECT process_id, step, start_ns FROM steps WHERE step > 0
    )
    GROUP BY ALL
),
marks AS (
    SELECT place, 'step' AS mark, ts_ns, NULL::BIGINT AS value, step::VARCHAR AS text, from_ns, to_ns, width_ns * 5 AS spacing
    FROM step_starts JOIN main USING (process_id)
    UNION ALL
    SELECT place, 'collective', start_ns, bytes, left(op, 40), from_ns, to_ns, width_ns * 2
    FROM collectives JOIN main USING (process_id)
    WHERE $detailed
    UNION ALL
    SELECT place, 'oom', coalesce(ts_ns, seq), requested_bytes, member, from_ns, to_ns, width_ns * 10
    FROM ooms JOIN members USING (process_id, device)
    UNION ALL
    SELECT place, 'sample', ts_ns, used_bytes, NULL, from_ns, to_ns, width_ns * 2
    FROM gpu_samples JOIN ranges ON place = 'gpu-' || gpu_id
    WHERE $detailed AND used_bytes IS NOT NULL
)
SELECT
    place, mark, count(*) AS number, max(value) AS value, arg_min(text, ts_ns) AS text,
    if(mark = 'sample', arg_max(ts_ns, value), min(ts_ns)) AS position
FROM marks
WHERE ts_ns BETWEEN from_ns AND to_ns
GROUP BY place, mark, (ts_ns - from_ns) // spacing
UNION ALL
SELECT place, 'gap', 1, least(coalesce(end_ns, to_ns), to_ns) - greatest(start_ns, from_ns), NULL, greatest(start_ns, from_ns)
FROM gaps
JOIN members USING (process_id)
WHERE kind <> 'host' AND coalesce(start_ns, from_ns) < to_ns AND coalesce(end_ns, to_ns) > from_ns
QUALIFY row_number() OVER (PARTITION BY place ORDER BY missing_events DESC) <= 20
ORDER BY place, mark, position
