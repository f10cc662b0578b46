-- Each way in which a block at a `_waste_moments` is not needed. Blocks with one `fix_key` have one fix, made at the
-- line of `fix_site_id`, and those with none have no fix that is known. `example` is a row of `_block_usage`.
CREATE TABLE _wasted_blocks AS
WITH unused AS (
    SELECT
        process_id, device, allocation_id, site_id, 'unused_at_peak' AS kind, cause, bytes AS wasted_bytes, is_certain, paths,
        usage AS example,
        if(cause = 'retained_graph', usage.retaining_pass.site_id, site_id) AS fix_site_id,
        CASE cause WHEN 'variable' THEN array_to_string(paths, ', ') WHEN 'weights' THEN variable END AS name
    FROM _unused_blocks
    WHERE is_certain OR cause IS NOT NULL  -- a step that an OOM ended had yet to read most of what it held
),
oversized AS (
    SELECT process_id, device, allocation_id, site_id, kind, cause, (bytes * (1 - share))::BIGINT AS wasted_bytes, example, fix_site_id
    FROM _waste_candidates
    JOIN _oversized_sites USING (process_id, device, site_id)
    UNION ALL
    -- Its gradient has its size, and can set the peak after the block itself is gone.
    SELECT DISTINCT ON (b.process_id, b.device, allocation_id, kind)
        b.process_id, b.device, allocation_id, b.site_id, kind, cause, (bytes * (1 - share))::BIGINT, example, fix_site_id
    FROM _waste_candidates b
    JOIN _oversized_sites o ON (o.process_id, o.device, example.requested_bytes) = (b.process_id, b.device, b.requested_bytes)
    WHERE phase = 'backward' AND category <> 'gradient' AND example.backward_seq IS NOT NULL
        AND NOT EXISTS (  -- unless other tensors have that size too
            FROM _raw_forms f
            JOIN _sites s USING (process_id, site_id)
            ANTI JOIN _oversized_sites USING (process_id, site_id)
            WHERE f.process_id = b.process_id AND f.requested_bytes = b.requested_bytes AND s.phase <> 'backward'
        )
),
-- What lasts is judged block by block: one line casts or copies trained and frozen weights alike.
lasting AS (
    SELECT
        b.process_id, b.device, b.allocation_id, b.site_id, 'redundant_copy' AS kind,
        if(original_id IS NULL, 'widening', 'duplicate') AS cause,
        b.bytes - if(original_id IS NULL, source_bytes, 0) AS wasted_bytes,
        u AS example, paths, coalesce(copy_site_id, b.site_id) AS fix_site_id
    FROM _waste_candidates b
    JOIN _block_usage u USING (process_id, allocation_id)
    LEFT JOIN _waste_candidates original ON original.process_id = b.process_id AND original.allocation_id = original_id
    ANTI JOIN oversized o ON o.process_id = b.process_id AND o.allocation_id = b.allocation_id AND o.kind = 'redundant_copy'
    WHERE status <> 'needed' AND reads > 0 AND if(
        original_id IS NULL,
        source_bytes IS NOT NULL AND (b.category IN ('parameter', 'buffer') OR (is_long_lived AND read_interval > 0)),
        b.category = 'parameter' AND original.category = 'parameter'
    )
)
SELECT
    w.* REPLACE (coalesce(is_certain, true) AS is_certain, coalesce(paths, example.paths) AS paths),
    cause || ' ' || CASE WHEN cause IN ('gradients', 'optimizer_state') THEN '' ELSE coalesce(name, concat(s.file, ':', s.line)) END AS fix_key
FROM (FROM unused UNION ALL BY NAME FROM oversized UNION ALL BY NAME FROM lasting) w
LEFT JOIN _sites s ON s.process_id = w.process_id AND s.site_id = fix_site_id
