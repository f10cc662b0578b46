-- The blocks that are known to occupy memory at each moment, with their final labels and end states.
--
-- A block is recorded at the end of each file that it outlives, and in its free events. It certainly exists from its
-- allocation to the last of those records, so in a gap this gives a lower bound. This is a view, because a question
-- needs one moment, and all the moments of a thousand ranks take gigabytes.
CREATE VIEW _moment_blocks AS
WITH records AS (
    SELECT
        c.*,
        if(is_final, _never(), last_seq) AS seen_seq,
        if(is_final, _never(), last_ns) AS seen_ns,
        leaves_live
    FROM _open_blocks c
    LEFT JOIN _event_files USING (file_id)
    UNION ALL
    SELECT * EXCLUDE (is_only_row), seq - 1, ts_ns - 1, false FROM _known_frees WHERE NOT is_only_row
),
ranked AS (
    SELECT *, _is_free(kind) AS freed, if(freed, _never(), seq) AS label_order FROM records
),
blocks AS (
    SELECT
        process_id,
        allocation_id,
        any_value(device)::INTEGER AS ordinal,
        any_value(COLUMNS('^(allocated_ns|allocated_step|site_id|bytes|requested_bytes|address|stream|pool|thread)$')),  -- in the events' order
        arg_max(category, label_order) AS label,
        arg_max(owner_id, label_order) AS owner_id,
        max(if(freed, freed_in, NULL)) AS freed_in,
        max(if(freed, ts_ns, NULL)) AS freed_ns,
        max(if(freed, step, NULL)) AS freed_step,
        bool_or(leaves_live AND kind <> _kind('live_deferred')) AS live,
        max(if(kind = _kind('free_deferred'), seq - 1, if(_is_after_free(kind), NULL, seen_seq))) AS held_seq,
        max(if(kind = _kind('free_deferred'), ts_ns - 1, if(_is_after_free(kind), NULL, seen_ns))) AS held_ns,
        max(seen_seq) AS seen_seq,
        max(seen_ns) AS seen_ns
    FROM ranked
    GROUP BY process_id, allocation_id
    UNION ALL
    -- Most blocks are allocated and freed within one file, and grouping those would only cost memory.
    SELECT
        process_id, allocation_id, device, allocated_ns, allocated_step, site_id, bytes, requested_bytes, address, stream,
        pool, thread, category, owner_id, freed_in, ts_ns, step, false, seq - 1, ts_ns - 1, seq - 1, ts_ns - 1
    FROM _known_frees
    WHERE is_only_row
)
SELECT
    moment_id, moment, _time(ts_ns) AS ts_ns, oom_id, exact,
    b.* EXCLUDE (live, held_seq, held_ns, seen_seq, seen_ns),
    NOT coalesce(cut_seq <= held_seq OR cut_ns <= held_ns, false) AS deferred,
    CASE WHEN freed_ns IS NOT NULL THEN 'freed' WHEN live THEN 'live' ELSE 'lost' END AS end_state
FROM blocks b
JOIN _moments USING (process_id, ordinal)
WHERE allocation_id <= cut_seq AND allocated_ns <= cut_ns AND (cut_seq <= seen_seq OR cut_ns <= seen_ns)
