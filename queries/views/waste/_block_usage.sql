-- What is known of each observed block's use. It `is_complete` if it was watched from its birth to its natural end.
-- `release_seq` is the earliest that it could be freed, if backward frees what it has passed.
CREATE TABLE _block_usage AS
WITH latest AS (
    SELECT DISTINCT ON (process_id, allocation_id) * RENAME (device AS ordinal), greatest(last_use_seq, backward_seq) AS release_seq
    FROM _raw_block_usage
    ORDER BY process_id, allocation_id, seq DESC, status = 'needed' DESC, status = 'unwatched' DESC
),
variables AS (
    SELECT
        process_id, allocation_id, seq,
        coalesce(list(DISTINCT path ORDER BY path) FILTER (path IS NOT NULL), []) AS paths,
        bool_and(path IS NOT NULL AND named_by_user) AS is_users_alone,
        bool_or(named_by_user) AS is_users
    FROM _raw_block_keepers
    GROUP BY ALL
),
-- A call that keeps its graph is needed if a later pass used any of the graphs that it kept.
passes AS (
    SELECT process_id, site_id AS pass_site_id, first_seq, coalesce(max(last_seq), _never()) AS last_seq, bool_or(creates_graph) AS creates_graph
    FROM _raw_retained_graphs
    GROUP BY process_id, site_id, first_seq
    QUALIFY NOT bool_or(bool_or(used_again)) OVER (PARTITION BY process_id, site_id)
)
SELECT
    u.*, m.device, paths, is_users_alone, is_users,
    if(release_seq <= p.last_seq AND (s.phase = 'backward' OR backward_seq >= p.first_seq), {'site_id': pass_site_id, 'creates_graph': creates_graph}, NULL) AS retaining_pass,
    s.phase AS last_use_phase,
    u.step - allocated_step >= _waste_limits().long_steps OR (status <> 'freed' AND allocated_step = 0 AND last_step = 0) AS is_long_lived,
    coalesce(o.seq <= u.seq, false) AS spans_oom,
    status IN ('freed', 'watched') AND read_bytes IS NOT NULL AND if(status = 'freed', u.ts_ns < end_ns, NOT is_cut_short)
        AND NOT spans_oom AS is_complete
FROM latest u
JOIN _waste_moments m USING (process_id, ordinal)
LEFT JOIN variables h ON (h.process_id, h.allocation_id, h.seq) = (u.process_id, u.allocation_id, u.seq)
LEFT JOIN _sites s ON s.process_id = u.process_id AND s.site_id = last_use_site_id
ASOF LEFT JOIN (SELECT DISTINCT process_id, seq FROM _raw_ooms) o ON o.process_id = u.process_id AND o.seq >= u.allocation_id
ASOF LEFT JOIN passes p ON p.process_id = u.process_id AND p.first_seq <= u.release_seq
