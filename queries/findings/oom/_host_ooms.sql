-- The processes that ended because they ran out of host memory.
CREATE VIEW _host_ooms AS
SELECT
    process_id, host, rank,
    last_seen_ns AS ts_ns,
    try_cast(regexp_extract(exit_message, 'you tried to allocate (\d+) bytes', 1) AS BIGINT) AS requested_bytes,
    exit_file AS file,
    exit_line AS line
FROM _processes
WHERE exit_state = 'exception' AND (contains(exit_message, 'DefaultCPUAllocator: ') OR exit_type LIKE '%MemoryError')
    AND exit_type NOT IN ('OutOfMemoryError', 'ProcessRaisedException', 'ChildFailedError')  -- the last two quote a child
    AND NOT regexp_matches(exit_message, 'RMM failure|cudaErrorMemoryAllocation|out_of_memory: CUDA error')  -- RMM's, on a GPU
