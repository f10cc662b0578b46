-- One row per process of the attempt.
CREATE VIEW processes AS
SELECT
    process_id,  -- identifies the process within this trace
    parent_process_id,  -- the process that started it, if that was recorded
    host,  -- host name
    pid,  -- the operating system's id
    rank,  -- global rank; a lone process is rank 0, and a helper has none
    local_rank,  -- rank on its node
    node_rank,  -- index of its node
    world_size,  -- number of ranks in the job
    role,  -- rank, parent (of other recorded processes), loader_worker or helper
    attempt,  -- how many times the job had been restarted, from 0
    rpc_name,  -- the name given to init_rpc
    exit_state,  -- clean, exception, stopped (by a dry run), running, killed (it exited without closing its trace) or unknown
    started_ns,  -- when recording began
    last_seen_ns,  -- when it closed its trace, or else the time of its last heartbeat
    script,  -- path of the main program
    exit_type,  -- class of the exception that ended it
    exit_message,  -- that exception's message
    exit_file,  -- the file in which that exception was raised
    exit_line,  -- the line on which that exception was raised
    exit_status  -- its exit code, or minus the signal that ended it; NULL if 0 or not known
FROM (SELECT * FROM _processes UNION ALL BY NAME SELECT * FROM _loader_workers)
ORDER BY process_id
