-- One row per allocated block of memory. Each query reads the events again, so on a long run filter by process_id, host
-- or rank, or use `holders` and `site_stats`.
-- Other columns are as in sites.
CREATE VIEW allocations AS
-- A free event has all that is known of its block, so it need not be joined to its allocation event.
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
    FROM _unfreed_blocks
    LEFT JOIN _processes USING (process_id)
),
described_blocks AS (FROM _describe_blocks(every_block)),
detailed_blocks AS (FROM _with_details(described_blocks))
SELECT
    process_id, host, rank, device, gpu_id, gpu_uuid,
    allocation_id,  -- identifies the block within its process, in order of allocation
    site_id,  -- the call site that allocated it; see `sites`. NULL for a block that is older than the recording
    bytes,  -- the block's size, as memory_allocated() counts it
    requested_bytes,  -- the block's size before the allocator rounded it up
    op,
    module,  -- path in the model of the module that allocated the block, or else of the one that owns it
    phase,
    category,  -- parameter, gradient, optimizer_state, buffer, activation, kv_cache, communication, workspace, temporary, loaded (by torch.load) or unknown
    step,  -- how many optimizer steps had finished when the block was allocated
    file,
    line,
    allocated_ns,  -- when the block was allocated, or when it was found if it is older than the recording
    freed_ns,  -- when the block's free was requested
    freed_step,  -- how many optimizer steps had finished when it was freed
    freed_in,  -- backward or gc, if it was freed during a backward pass or by Python's garbage collector
    end_state,  -- freed, live (at the end of the trace) or lost (its free is in missing events; see `gaps`)
    collective,
    caller_rank,
    caller_file,
    caller_line,
    caller_exact,  -- false if the RPC caller was inferred from the time alone
    owner,  -- the name of the parameter or buffer that the block is, or is the gradient or optimizer state of
    region,
    address,  -- the address at which it starts
    stream,  -- the CUDA stream, numbered by first use; 0 is the default stream
    pool,  -- the allocator's memory pool, numbered by first use; 0 is the default pool
    thread,  -- the operating system's id of the allocating thread
    dtype,  -- the dtype of the tensor that the block was allocated for, if that was seen
    shape,  -- the shape of that tensor, such as [4096, 32000]
    module_class,  -- the class of `module`
    library_file,  -- the file of the innermost frame in an installed package other than torch, if the user's line called one
    library_line  -- the line in `library_file`
FROM _with_callers(detailed_blocks)
