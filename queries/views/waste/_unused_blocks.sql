-- The blocks that are live at each `_waste_moments` and are not used again. `cause` says why they are, if that is known.
CREATE TABLE _unused_blocks AS
WITH looked_up AS (  -- near a peak; one block of a site stands for those that were not
    SELECT DISTINCT ON (process_id, device, u.site_id) process_id, device, u.site_id, paths, is_users_alone, is_users
    FROM _block_usage u
    JOIN _waste_moments m USING (process_id, device)
    WHERE paths IS NOT NULL AND NOT is_long_lived
    ORDER BY process_id, device, u.site_id, abs(allocation_id - m.seq), allocation_id
),
candidates AS (
    SELECT
        b.*, m.oom_id, m.is_cut_short, m.last_step, m.phase AS peak_phase,
        coalesce(u.paths, k.paths) AS paths,
        coalesce(u.is_users_alone, k.is_users_alone) AS is_users_alone,
        coalesce(u.is_users, k.is_users) AS is_users,
        u.status IN ('freed', 'watched') AND u.last_use_seq < m.seq AS is_idle,
        -- Its own record counts if that is whole, or if nothing else is known.
        coalesce(u.is_complete OR u.is_long_lived, false) OR usual IS NULL AS by_own_record,
        if(by_own_record, u, usual) AS usage,
        coalesce(u.is_complete OR usual IS NOT NULL OR NOT m.is_cut_short, false) AS is_certain,
        CASE
            WHEN NOT by_own_record THEN b.allocation_id + events_in_use < m.seq AND coalesce(u.last_use_seq < m.seq, true)
                AND usual.last_use_site_id IS DISTINCT FROM m.site_id
            -- The site went on to replace it with blocks that were not watched, and the last of those may be read.
            WHEN u.is_long_lived AND b.site_last_step > last_watched_step THEN false
            -- What a loop reads in every iteration is not unused in its last, unless other code has begun.
            ELSE is_idle AND (m.seq - u.last_use_seq > u.read_interval OR m.code_first_ns > u.last_use_ns)
        END AND NOT is_needed AS is_unused
    FROM _waste_candidates b
    JOIN _waste_moments m USING (process_id, device)
    JOIN _site_usage s ON (s.process_id, s.device, s.site_id) = (b.process_id, b.device, b.site_id)
    LEFT JOIN _block_usage u ON u.process_id = b.process_id AND u.allocation_id = b.allocation_id
    LEFT JOIN looked_up k ON (k.process_id, k.device, k.site_id) = (b.process_id, b.device, b.site_id)
    WHERE b.allocation_id IS NOT NULL
),
described AS (
    SELECT
        c.*,
        regexp_extract(paths[1], '^(.*?\(\): )?(self\.)?[^.\[]*') AS variable,
        coalesce(usage.last_use_phase, 'other') = 'other' AS was_never_called,
        last_step - usage.last_use_step >= _waste_limits().long_steps AS missed_a_step
    FROM candidates c
    WHERE is_unused
),
-- A model that runs has used its first layers for the last time before its last layers. That is no waste.
running AS (
    SELECT process_id, device, model FROM _waste_candidates ANTI JOIN described USING (process_id, allocation_id) WHERE category = 'parameter'
)
SELECT
    * EXCLUDE (is_idle, is_unused, was_never_called, missed_a_step, by_own_record),
    CASE
        WHEN category = 'gradient' THEN if(usage.last_use_phase = 'optimizer' AND peak_phase <> 'optimizer', 'gradients', NULL)
        WHEN usage.retaining_pass IS NOT NULL AND NOT is_weight AND coalesce(len(paths), 0) = 0 THEN 'retained_graph'
        -- A job that was cut short might have read it next. Not so a result of a pass that is over.
        WHEN NOT (is_certain OR missed_a_step OR (phase = 'forward' AND usage.reads > 0 AND (step < last_step OR peak_phase IN ('backward', 'optimizer'))))
            THEN NULL
        WHEN category = 'optimizer_state' THEN if(peak_phase <> 'optimizer' AND NOT is_cut_short, 'optimizer_state', NULL)
        WHEN is_weight THEN if(
            is_users AND (was_never_called OR (process_id, device, model) NOT IN (SELECT (process_id, device, model) FROM running)), 'weights', NULL
        )
        WHEN is_users_alone THEN 'variable'
        WHEN len(paths) = 0 AND category = 'activation' AND usage.backward_seq = 0 AND is_certain
            AND process_id IN (SELECT process_id FROM _sites WHERE phase = 'backward') THEN 'unvisited_graph'
    END AS cause
FROM described
