-- The blocks that are live at each `_waste_moments` and are not used again. `cause` says why they are, if that is known.
CREATE TABLE _unused_blocks AS
WITH looked_up AS (  -- near a peak; one block stands for those that the same code made, in any layer
    SELECT DISTINCT ON (process_id, device, s.stack_id, s.op, s.phase)
        process_id, device, s.stack_id, s.op, s.phase, paths, is_users_alone, is_users
    FROM _block_usage u
    JOIN _sites s USING (process_id, site_id)
    JOIN _waste_moments m USING (process_id, device)
    WHERE paths IS NOT NULL AND NOT is_long_lived
    ORDER BY process_id, device, s.stack_id, s.op, s.phase, abs(allocation_id - m.seq), allocation_id
),
candidates AS (
    SELECT
        b.*, m.oom_id, m.is_cut_short, m.last_step, m.phase AS peak_phase, m.stack_id AS peak_stack_id,
        (m.file, m.line) AS peak_line,
        coalesce(u.paths, k.paths) AS paths,
        -- A variable holds the latest result of a line. Something else holds the earlier ones.
        coalesce(u.is_users_alone, k.is_users_alone AND (is_latest OR contains(k.paths[1], '[*]')))
            AND NOT contains(replace(array_to_string(coalesce(u.paths, k.paths), ' '), 'self._', ''), '._') AS is_users_alone,  -- and not by a private attribute
        coalesce(u.is_users, k.is_users) AS is_users,
        u.status IN ('freed', 'watched') AND u.last_use_seq < m.seq AS is_idle,
        -- Its own record counts if that is whole, or if nothing else is known.
        coalesce(u.is_complete OR u.is_long_lived, false) OR usual IS NULL AS by_own_record,
        if(by_own_record, u, usual) AS usage,
        coalesce(u.is_complete OR usual IS NOT NULL OR NOT (m.is_cut_short OR u.spans_oom), false) AS is_certain,
        CASE
            WHEN NOT by_own_record THEN b.allocation_id + events_in_use < m.seq AND coalesce(u.last_use_seq < m.seq, true)
                AND usual.last_use_site_id IS DISTINCT FROM m.site_id
            -- The site went on to replace it with blocks that were not watched, and the last of those may be read.
            WHEN u.is_long_lived AND u.status = 'freed' AND u.step < m.last_step AND b.site_last_step > last_watched_step THEN false
            -- What a loop reads in every iteration is not unused in its last, unless other code has begun.
            ELSE is_idle AND (m.seq - u.last_use_seq > u.read_interval OR m.code_first_ns > u.last_use_ns)
        END AND NOT is_needed AS is_unused
    FROM _waste_candidates b
    JOIN _waste_moments m USING (process_id, device)
    JOIN _site_usage s ON (s.process_id, s.device, s.site_id) = (b.process_id, b.device, b.site_id)
    LEFT JOIN _block_usage u ON u.process_id = b.process_id AND u.allocation_id = b.allocation_id
    LEFT JOIN _usual_usage p
        ON (p.process_id, p.device, p.site_id) = (b.process_id, b.device, b.site_id) AND coalesce(size = b.requested_bytes, true)
    LEFT JOIN looked_up k ON (k.process_id, k.device, k.stack_id, k.op, k.phase) = (b.process_id, b.device, b.stack_id, b.op, b.phase)
    WHERE b.allocation_id IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY b.process_id, b.allocation_id ORDER BY size) = 1
),
visited AS (
    SELECT (process_id, stack_id) FROM _sites
    WHERE stack_id IS NOT NULL
        AND (phase = 'backward' OR (process_id, site_id) IN (SELECT (process_id, site_id) FROM _block_usage WHERE backward_seq > 0))
),
described AS (
    SELECT
        c.*,
        regexp_extract(paths[1], '^(.*?\(\): )?(self\.)?[^.\[]*') AS variable,
        last_step - usage.last_use_step >= _waste_limits().long_steps AS missed_a_step,
        -- A model that runs has used its first layers for the last time before its last layers. That is no waste.
        coalesce(reading.call_id = running.call_id, false) AS is_running
    FROM candidates c
    LEFT JOIN _sites reader ON reader.process_id = c.process_id AND reader.site_id = usage.last_use_site_id
    LEFT JOIN _model_calls reading ON reading.stack_id = reader.stack_id
    LEFT JOIN _model_calls running ON running.stack_id = peak_stack_id
    WHERE is_unused AND c.category <> 'workspace'  -- which a library reads with no op
)
SELECT
    * EXCLUDE (is_idle, is_unused, is_running, missed_a_step, by_own_record),
    CASE
        WHEN category = 'gradient' THEN if(usage.last_use_phase = 'optimizer' AND peak_phase <> 'optimizer', 'gradients', NULL)
        WHEN usage.retaining_pass IS NOT NULL AND NOT is_weight AND coalesce(len(paths), 0) = 0 THEN 'retained_graph'
        -- A job that was cut short might have read it next. Not so a result of a pass that is over.
        WHEN NOT (is_certain OR missed_a_step OR (phase = 'forward' AND usage.reads > 0 AND (step < last_step OR peak_phase IN ('backward', 'optimizer'))))
            THEN NULL
        WHEN category = 'optimizer_state' THEN if(missed_a_step OR (peak_phase <> 'optimizer' AND NOT is_cut_short), 'optimizer_state', NULL)
        -- Weights that the peak's own line is still creating or moving have had no chance to be used.
        WHEN is_weight THEN if(is_users AND NOT is_running AND (file, line) IS DISTINCT FROM peak_line, 'weights', NULL)
        WHEN is_users_alone THEN 'variable'
        WHEN len(paths) = 0 AND category = 'activation' AND usage.backward_seq = 0 AND is_certain
            AND process_id IN (SELECT process_id FROM _sites WHERE phase = 'backward')
            -- A step that skips its backward pass does not make the line's graph needless.
            AND (process_id, stack_id) NOT IN (FROM visited) THEN 'unvisited_graph'
    END AS cause
FROM described
