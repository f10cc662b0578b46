-- One row per block. Each query reads the events again, so on a long run filter by process_id, host or rank,
-- or use `holders` and `site_stats`.
-- Other columns are as in sites.
CREATE VIEW allocations AS
-- A free row has all that is known of its block, so the events stream through with no pairing.
WITH every_block AS (
    SELECT
        process_id, host, rank, device::INTEGER AS ordinal, allocation_id, site_id, bytes, requested_bytes,
        category AS label, owner_id, allocated_ns, allocated_step, address, stream, pool, thread,
        ts_ns AS freed_ns, step AS freed_step, freed_in, 'freed' AS end_state
    FROM _events
    WHERE _is_free(kind)
    UNION ALL
    SELECT
        process_id, host, rank, device, allocation_id, site_id, bytes, requested_bytes,
        category, owner_id, allocated_ns, allocated_step, address, stream, pool, thread,
        NULL, NULL, NULL, end_state
    FROM _unfreed
    LEFT JOIN _processes USING (process_id)
),
described_blocks AS (FROM _describe_blocks(every_block)),
detailed_blocks AS (FROM _with_details(described_blocks))
SELECT
    process_id, host, rank, device, gpu_id, gpu_uuid,
    allocation_id,  -- identifies the block within its process, in order of allocation
    site_id,  -- see `sites`; unknown for a block that is older than the recording
    bytes,  -- the block's size, as memory_allocated() counts it
    requested_bytes,  -- its size before rounding
    op,
    module,  -- path in the model of the module that allocated it, or else of the one that owns it
    phase,
    category,  -- parameter, gradient, optimizer_state, buffer, activation, kv_cache, communication, workspace, temporary, loaded (by torch.load) or unknown
    step,  -- optimizer steps finished before it was allocated
    file,
    line,
    allocated_ns,  -- when it was allocated, or found
    freed_ns,  -- when its free was requested
    freed_step,  -- optimizer steps finished by then
    freed_in,  -- backward or gc, if it was freed during one of those
    end_state,  -- freed, live at the end, or lost in a gap
    collective,
    caller_rank,
    caller_file,
    caller_line,
    caller_exact,  -- false if the caller is inferred from the time alone
    owner,  -- the parameter or buffer that it is, or is the gradient or state of
    region,
    address,  -- where it starts
    stream,  -- numbered by first use; 0 is the default stream
    pool,  -- numbered by first use; 0 is the default pool
    thread,  -- the operating system's id of the allocating thread
    dtype,  -- of the tensor that it was made for, where that was seen
    shape,  -- and its sizes, such as [4096, 32000]
    module_class,  -- the class of `module`
    library_file,  -- of the innermost frame in an installed package other than torch, if the user's line called one
    library_line  -- line in that file
FROM _with_callers(detailed_blocks)
