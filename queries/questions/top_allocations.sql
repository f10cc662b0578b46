-- What is live at each GPU's peak, largest first. On the CPU each process is taken at its own peak.
--
-- host           the machine
-- gpu_uuid       the physical GPU; NULL for the CPU, or if unknown
-- gpu_id         the GPU's number within this trace
-- device         the process's own name for the device
-- rank           the rank that holds the memory
-- process_id     its process
-- bytes          live bytes
-- blocks         live blocks
-- op             the outermost operator. This and the next five are NULL unless rows are grouped by them
-- module         the path in the model, or the layer or pattern that rows are grouped by
-- category       what the memory is for
-- phase          when in a step it was allocated
-- file           the innermost source file of the user's
-- line           the line in that file
-- allocation_id  the block, when grouped by block
-- step           the step in which that block was allocated
-- owner          the parameter or buffer that the block is, or belongs to
-- ts_ns          the instant
-- exact          false if events around the instant are missing
-- library_file   the innermost file of an installed package other than torch, when grouped by site, block or library_line
-- library_line   the line in that file. Of several, a site's row has the one that made the most
-- module_class   the module's class. This and the next two are NULL if unknown, or if the row's blocks differ in them
-- dtype          such as bfloat16
-- shape          such as [4096, 32000]
-- function       the user's function, when grouped by it
-- region         the marked region, when grouped by it
-- site_id        the site that made the most of the row, as in the view `sites`
WITH by_site AS (
    SELECT
        host, gpu_uuid, gpu_id, device, rank, process_id, ts_ns, exact, site_id, module_class, dtype, shape,
        coalesce(named_file, library_file) AS library_file, coalesce(named_line, library_line) AS library_line,
        sum(bytes) AS bytes, count(*) AS blocks,
        _key($keys, 'op', op) AS op, _module_key($keys, module, pattern, layer) AS module,
        _key($keys, 'layer', layer_number) AS layer_number,
        _key($keys, 'category', category) AS category, _key($keys, 'phase', phase) AS phase,
        _key($keys, 'file', file) AS file, _key($keys, 'line', line) AS line,
        _key($keys, 'function', function) AS function, _key($keys, 'region', region) AS region,
        _key($keys, 'block', allocation_id) AS allocation_id, _key($keys, 'block', step) AS step,
        _key($keys, 'block', owner) AS owner
    FROM _held_in_detail
    LEFT JOIN _innermost_in(if(list_contains($keys, 'library_line'), $file::VARCHAR[], NULL)) USING (stack_id)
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
grouped AS (
    SELECT
        host, gpu_uuid, gpu_id, device, rank, process_id, sum(bytes) AS bytes, sum(blocks) AS blocks,
        op, module, category, phase, file, line, allocation_id, step, owner, ts_ns, exact,
        _key($keys, 'library', first(library_file ORDER BY bytes DESC, site_id)) AS library_file,
        _key($keys, 'library', first(library_line ORDER BY bytes DESC, site_id)) AS library_line,
        _agreed(module_class) AS module_class, _agreed(dtype) AS dtype, _agreed(shape) AS shape,
        function, region, first(site_id ORDER BY bytes DESC, site_id) AS site_id, layer_number
    FROM by_site
    GROUP BY
        host, gpu_uuid, gpu_id, device, rank, process_id, op, module, category, phase, file, line, allocation_id, step,
        owner, ts_ns, exact, function, region, layer_number,
        _key($keys, 'library_line', (by_site.library_file, by_site.library_line)),
        _key($keys, 'module_class', by_site.module_class), _key($keys, 'dtype', by_site.dtype),
        _key($keys, 'shape', by_site.shape)
)
SELECT * EXCLUDE (layer_number)
FROM grouped
WHERE _within(bytes, $min_bytes, $max_bytes)
QUALIFY row_number() OVER (
    PARTITION BY host, _place(gpu_id, device),
        CASE WHEN $per_rank OR (gpu_id IS NULL AND $per_cpu_rank) THEN process_id END
    ORDER BY bytes DESC, layer_number, file, line, op, module, category, phase, rank, allocation_id, site_id, shape
) <= $most
ORDER BY bytes DESC, layer_number, file, line, op, module, category, phase, rank, device, allocation_id, site_id, shape
