-- The latest limit that set_per_process_memory_fraction gave each process on each GPU.
CREATE VIEW _allocator_limits AS
SELECT process_id, device AS ordinal, arg_max_null(limit_bytes, ts_ns) AS limit_bytes FROM _raw_allocator_limits GROUP BY ALL
