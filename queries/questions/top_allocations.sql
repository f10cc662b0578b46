-- What is live at each GPU's peak, largest first. On the CPU each process is taken at its own peak.
--
-- By pattern, rows are as detailed as they can be while they explain 90%. Level 0 is a call site with its module's
-- pattern. Level 1 is a part of a repeated block, such as model.layers.*.mlp, and level 2 is the whole block. Outside
-- modules a row is a source line. The other groupings have only level 0.
--
-- bytes          live bytes
-- blocks         live blocks
-- module         the path in the model, or the layer or pattern that rows are grouped by
-- allocation_id  the block, when grouped by block
-- step           the step in which that block was allocated
-- owner          the parameter or buffer that the block is, or belongs to
-- ts_ns          the time of the peak, or of the other point that was asked for
-- exact          false if events around that time are missing
-- library_file   the file of the innermost frame in an installed package other than torch
-- library_line   the line in that file
-- module_class   the module's class. This and the next two are NULL if unknown, or if the row's blocks differ in them
-- dtype          such as bfloat16
-- shape          such as [4096, 32000]
-- function       the user's function, when grouped by it
-- region         the marked region, when grouped by it
-- modules        by pattern: how many modules the row stands for
-- lines          by pattern: how many of the user's lines allocated the row
-- library_lines  by pattern: how many lines of installed packages did
-- is_rest        by pattern: true in one last row, which adds up what the limit and the size filters left out
WITH by_site AS MATERIALIZED (
    SELECT
        host, gpu_uuid, gpu_id, device, rank, process_id, ts_ns, exact, site_id, module_class, dtype, shape,
        pattern, part, trunk, own_part, own_trunk, sum(bytes) AS bytes, count(*) AS blocks,
        _key($keys, 'op', op) AS op, _key($keys, 'category', category) AS category, _key($keys, 'phase', phase) AS phase,
        coalesce(outer_module, _module_key($keys, module, pattern, layer)) AS module,
        _key($keys, 'layer', if(layer = _outer_block(layer), layer_number, NULL)) AS layer_number,
        coalesce(named_file, _key($keys, 'file', file)) AS file, coalesce(named_line, _key($keys, 'line', line)) AS line,
        _key($keys, 'library', if(named_file IS NULL, library_file, NULL)) AS library_file,
        _key($keys, 'library', if(named_file IS NULL, library_line, NULL)) AS library_line,
        _key($keys, 'function', function) AS function, _key($keys, 'region', region) AS region,
        _key($keys, 'block', allocation_id) AS allocation_id, _key($keys, 'block', step) AS step,
        _key($keys, 'block', owner) AS owner
    FROM _live_blocks
    LEFT JOIN _innermost_in(_key($keys, 'library_line', $file::VARCHAR[])) USING (stack_id)
    LEFT JOIN _named_modules() USING (module)
    WHERE _at_moment() AND _selected_block()
    GROUP BY ALL
),
keyed AS NOT MATERIALIZED (
    SELECT
        * REPLACE ([pattern, part, trunk][level + 1] AS pattern, [module, own_part, own_trunk][level + 1] AS module),
        CASE
            WHEN NOT $by_pattern THEN hash(
                op, module, layer_number, category, phase, file, line, function, region, allocation_id,
                _key($keys, 'library_line', hash(library_file, library_line)), _key($keys, 'module_class', module_class),
                _key($keys, 'dtype', dtype), _key($keys, 'shape', shape)
            )
            WHEN level = 0 THEN hash(pattern, category, op, library_file, library_line, file, line)
            ELSE hash([part, trunk][level], category, if(module IS NULL, hash(file, line), NULL))
        END AS row_key
    FROM by_site, range(if($by_pattern, 3, 1)) AS levels(level)
),
sizes AS MATERIALIZED (
    SELECT
        host, gpu_id, process_id, device, level, row_key, sum(bytes) AS row_bytes, min(site_id) AS first_site,
        min(if($by_pattern, NULL, (layer_number, file, line, op, module, category, phase, rank, allocation_id))) AS tiebreak
    FROM keyed
    GROUP BY host, gpu_id, process_id, device, level, row_key
),
-- The level does not depend on the limit, or the limit would change the rows' figures.
chosen AS (
    SELECT process_id, device, level
    FROM (
        SELECT *, row_number() OVER (PARTITION BY process_id, device, level ORDER BY row_bytes DESC) AS position FROM sizes
    )
    GROUP BY process_id, device, level
    QUALIFY 1 = row_number() OVER (
        PARTITION BY process_id, device
        ORDER BY least(sum(row_bytes) FILTER (position <= $usual) / sum(row_bytes), 0.9) DESC, level
    )
),
-- The limit counts the rows of all the processes on a GPU together.
limited AS (
    SELECT
        process_id, device, level, row_key, tiebreak,
        NOT _within(row_bytes, $min_bytes, $max_bytes) OR $most < row_number() OVER (
            PARTITION BY host, _device_key(gpu_id, device), if($per_rank OR (gpu_id IS NULL AND $per_cpu_rank), process_id, NULL)
            ORDER BY _within(row_bytes, $min_bytes, $max_bytes) DESC, row_bytes DESC, tiebreak, process_id, first_site, row_key
        ) AS is_rest
    FROM sizes
    SEMI JOIN chosen USING (process_id, device, level)
),
members AS NOT MATERIALIZED (FROM keyed JOIN limited USING (process_id, device, level, row_key)),
-- The lines and the call site that allocated the most of each row.
main_lines AS (
    SELECT
        process_id, device, row_key, arg_min((file, line), (-line_bytes, file, line)) AS own,
        arg_min((library_file, library_line), (-library_bytes, library_file, library_line)) AS library,
        arg_min_null(site_id, (-library_bytes, -line_bytes, -site_bytes, site_id)) AS main_site
    FROM (
        SELECT
            process_id, device, row_key, site_id, file, line, library_file, library_line, sum(bytes)::BIGINT AS site_bytes,
            sum(site_bytes) OVER (PARTITION BY process_id, device, row_key, hash(file, line)) AS line_bytes,
            sum(site_bytes) OVER (PARTITION BY process_id, device, row_key, hash(library_file, library_line)) AS library_bytes
        FROM members
        WHERE NOT is_rest
        GROUP BY process_id, device, row_key, site_id, file, line, library_file, library_line
    )
    GROUP BY ALL
),
answer AS (
    SELECT
        host, gpu_uuid, gpu_id, device, rank, process_id, sum(bytes) AS bytes, sum(blocks) AS blocks,
        _if_same(op) AS op, coalesce(_if_same(m.module), if($by_pattern, any_value(pattern), NULL)) AS module,
        category, _if_same(phase) AS phase, own[1] AS file, own[2] AS line, allocation_id, step, owner, ts_ns, exact,
        library[1] AS library_file, library[2] AS library_line, _if_same(module_class) AS module_class,
        _if_same(dtype) AS dtype, _if_same(shape) AS shape, function, region, main_site AS site_id,
        if($by_pattern, count(DISTINCT m.module), NULL) AS modules,
        if($by_pattern, count(DISTINCT m.file || ':' || m.line), NULL) AS lines,
        if($by_pattern, count(DISTINCT m.library_file || ':' || m.library_line), NULL) AS library_lines,
        is_rest, row_key, tiebreak
    FROM members m
    JOIN main_lines USING (process_id, device, row_key)
    GROUP BY ALL
    UNION ALL BY NAME
    SELECT host, gpu_uuid, gpu_id, device, rank, process_id, sum(bytes) AS bytes, sum(blocks) AS blocks, is_rest, ts_ns, exact
    FROM members
    WHERE is_rest AND $by_pattern
    GROUP BY ALL
)
SELECT * EXCLUDE (row_key, tiebreak)
FROM answer
ORDER BY is_rest, bytes DESC, tiebreak, module, category, rank, process_id, device, site_id, shape, row_key
