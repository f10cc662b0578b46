-- The live blocks at each peak, OOM and end: one row per block and row of `moments`. A block can appear several times,
-- so filter on `moment`.
-- Other columns are as in moments and allocations.
CREATE VIEW holders AS
WITH detailed_blocks AS (FROM _live_blocks)
SELECT
    moment_id, moment, process_id, host, rank, device, gpu_id, gpu_uuid, ts_ns, oom_id, exact,
    allocation_id, site_id, bytes, requested_bytes, op, module, phase, category, step, file, line,
    allocated_ns, freed_ns, freed_step, freed_in, end_state, collective,
    caller_rank, caller_file, caller_line, caller_exact, owner, region, address, stream, pool, thread, dtype, shape,
    module_class, library_file, library_line
FROM _with_callers(detailed_blocks)
