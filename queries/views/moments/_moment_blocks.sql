-- The blocks that are known to occupy memory at each moment.
CREATE VIEW _moment_blocks AS
SELECT
    moment_id,
    moment,
    b.* EXCLUDE (live, held_seq, held_ns, seen_seq, seen_ns),
    NOT coalesce(cut_seq <= held_seq OR cut_ns <= held_ns, false) AS deferred,
    CASE WHEN freed_ns IS NOT NULL THEN 'freed' WHEN live THEN 'live' ELSE 'lost' END AS end_state
FROM _sighted_blocks b
JOIN _moments USING (process_id, ordinal)
WHERE allocation_id <= cut_seq AND allocated_ns <= cut_ns AND (cut_seq <= seen_seq OR cut_ns <= seen_ns)
