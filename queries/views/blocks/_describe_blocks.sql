-- Adds to a table of blocks the columns of their devices, their call sites and the parameters that they belong to.
CREATE MACRO _describe_blocks(blocks) AS TABLE
SELECT
    b.* EXCLUDE (site_id, requested_bytes, allocated_ns, freed_ns, freed_step, freed_in, address, stream, pool, thread),
    d.device, d.gpu_id, d.gpu_uuid,
    nullif(b.site_id, 0) AS site_id,
    _known(b.requested_bytes) AS requested_bytes,
    s.op,
    coalesce(s.module, o.module) AS module,
    s.phase,
    _category(b.label, s.category) AS category,
    _known(b.allocated_step) AS step,
    s.file,
    s.line,
    s.function,
    _time(b.allocated_ns) AS allocated_ns,
    _time(b.freed_ns) AS freed_ns,
    _known(b.freed_step) AS freed_step,
    _freed_in(b.freed_in) AS freed_in,
    s.collective,
    s.caller_rank, s.caller_file, s.caller_line, s.stack_id, s.module_class,
    s.library_file, s.library_line,
    o.name AS owner, o.dtype AS owner_dtype, o.shape AS owner_shape, o.elements AS owner_elements,
    s.region,
    _known(b.address) AS address,
    _known(b.stream) AS stream,
    _known(b.pool) AS pool,
    nullif(_known(b.thread), 0) AS thread
FROM query_table(blocks) b
LEFT JOIN _devices d ON d.process_id = b.process_id AND d.ordinal = b.ordinal
LEFT JOIN _sites s ON s.process_id = b.process_id AND s.site_id = b.site_id
LEFT JOIN _owners o ON o.process_id = b.process_id AND o.owner_id = b.owner_id
