-- What is live at each GPU's peak, with repeated modules folded, in few rows that add up to all of it.
--
-- Rows are as fine as they can be while they explain nine tenths. Level 0 is a site with its module's pattern. Level 1
-- is a part of a repeated block, such as model.layers.*.mlp, and level 2 the block. Outside modules a row is a line.
--
-- host          the machine
-- gpu_uuid      the physical GPU; NULL for the CPU, or if unknown
-- gpu_id        the GPU's number within this trace
-- device        the process's own name for the device
-- rank          the rank that holds the memory
-- process_id    its process
-- bytes         live bytes
-- blocks        live blocks
-- module        the pattern, or the path if it stands for one module. Above level 0 those inside it count too
-- modules       how many modules the pattern stands for
-- category      what the memory is for
-- op            the outermost operator. This and the next four are NULL if the row's blocks differ in them
-- phase         when in a step it was allocated
-- module_class  the class of the modules that allocated or own it
-- dtype         such as bfloat16
-- shape         such as [4096, 32000]
-- file          the source file of the user's line that made the most of the row
-- line          that line
-- lines         how many lines of the user's made the row
-- library_file  the same for the innermost line in an installed package other than torch
-- library_line  that line
-- library_lines  how many such lines made the row
-- site_id       the site that made the most of the row, as in the view `sites`
-- is_rest       true in one last row, which adds up what the limit and the sizes left out
-- ts_ns         the instant
-- exact         false if events around the instant are missing
WITH by_site AS MATERIALIZED (
    SELECT
        host, gpu_uuid, gpu_id, device, rank, process_id, ts_ns, exact, site_id, op, phase, category, file, line,
        library_file, library_line, module, module_class, pattern, part, trunk, own_part, own_trunk, dtype, shape,
        sum(bytes) AS bytes, count(*) AS blocks
    FROM _held_in_detail
    WHERE true
        AND _at(moment, gpu_id, oom_id, $gpu_moment, $host_moment, $oom_id)
        AND _among(process_id, $process_ids)
        AND _among(_place(gpu_id, device), $places)
        AND _from_source(process_id, site_id, $file, $line, $call, $region)
        AND _from_op(op, $op, $exclude_op)
        AND _from_module(process_id, module, $module, $exclude_module)
        AND _one_of(phase, $phase, $exclude_phase)
        AND _one_of(category, $category, $exclude_category)
        AND _in_form(dtype, shape, $dtype, $exclude_dtype, $last_dimension)
        AND _within(step, $born_min_step, $born_max_step)
    GROUP BY ALL
),
keyed AS NOT MATERIALIZED (
    SELECT
        * REPLACE ([pattern, part, trunk][level + 1] AS pattern, [module, own_part, own_trunk][level + 1] AS module),
        hash(
            [pattern, part, trunk][level + 1], category,
            if(level = 0, op, NULL), if(level = 0, hash(library_file, library_line), NULL),
            if(level = 0 OR module IS NULL, hash(file, line), NULL)
        ) AS row_key
    FROM by_site, (VALUES (0), (1), (2)) AS levels(level)
),
sizes AS MATERIALIZED (
    SELECT
        host, gpu_id, process_id, device, level, row_key, sum(bytes) AS row_bytes, min(site_id) AS first_site,
        min(pattern) AS first_pattern
    FROM keyed
    GROUP BY host, gpu_id, process_id, device, level, row_key
),
-- The limit has no say in this, or it would change the rows' figures.
chosen AS (
    SELECT process_id, device, level
    FROM (
        SELECT *, row_number() OVER (PARTITION BY process_id, device, level ORDER BY row_bytes DESC) AS place FROM sizes
    )
    GROUP BY process_id, device, level
    QUALIFY 1 = row_number() OVER (
        PARTITION BY process_id, device
        ORDER BY least(sum(row_bytes) FILTER (place <= $usual) / sum(row_bytes), 0.9) DESC, level
    )
),
-- It counts the rows of a whole place, as it does in top_allocations.sql.
turns AS (
    SELECT
        process_id, device, level, row_key, row_bytes,
        row_number() OVER (
            PARTITION BY host, _place(gpu_id, device), if(gpu_id IS NULL AND $per_cpu_rank, process_id, NULL)
            ORDER BY _within(row_bytes, $min_bytes, $max_bytes) DESC, row_bytes DESC, process_id, first_site, first_pattern, row_key
        ) AS turn
    FROM sizes
    SEMI JOIN chosen USING (process_id, device, level)
),
listed AS (
    SELECT
        *,
        sum(bytes) OVER (PARTITION BY process_id, device, row_key, file, line) AS line_bytes,
        sum(bytes) OVER (PARTITION BY process_id, device, row_key, library_file, library_line) AS library_bytes,
        turn > $most OR NOT _within(row_bytes, $min_bytes, $max_bytes) AS is_rest
    FROM keyed
    JOIN turns USING (process_id, device, level, row_key)
)
SELECT
    host, gpu_uuid, gpu_id, device, rank, process_id, sum(bytes) AS bytes, sum(blocks) AS blocks,
    coalesce(_agreed(listed.module), any_value(pattern)) AS module, count(DISTINCT listed.module) AS modules,
    any_value(category) AS category,
    _agreed(op) AS op, _agreed(phase) AS phase, _agreed(module_class) AS module_class, _agreed(dtype) AS dtype,
    _agreed(shape) AS shape,
    first(file ORDER BY line_bytes DESC, file, line) AS file,
    first(line ORDER BY line_bytes DESC, file, line) AS line,
    count(DISTINCT file || ':' || line) AS lines,
    first(library_file ORDER BY library_bytes DESC, library_file, library_line) AS library_file,
    first(library_line ORDER BY library_bytes DESC, library_file, library_line) AS library_line,
    count(DISTINCT library_file || ':' || library_line) AS library_lines,
    first(site_id ORDER BY library_bytes DESC, line_bytes DESC, bytes DESC, site_id) AS site_id,
    is_rest, ts_ns, exact
FROM listed
WHERE NOT is_rest
GROUP BY host, gpu_uuid, gpu_id, device, rank, process_id, is_rest, ts_ns, exact, row_key
UNION ALL BY NAME
SELECT host, gpu_uuid, gpu_id, device, rank, process_id, sum(bytes) AS bytes, sum(blocks) AS blocks, is_rest, ts_ns, exact
FROM listed
WHERE is_rest
GROUP BY ALL
ORDER BY is_rest, bytes DESC, module, category, rank, device, site_id
