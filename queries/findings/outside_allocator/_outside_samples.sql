-- What NVML gave each process beyond its allocator, its context and the libraries that were measured.
CREATE TABLE _outside_samples AS
SELECT
    process_id, rank, device, gpu_id, ts_ns,
    (
        used_bytes - tensor_bytes - cache_bytes - coalesce(library_bytes, 0) + coalesce(unmapped_bytes, 0)
        - if(context_estimated, least(context_bytes, _outside_limits().most_context_bytes), context_bytes)
    )::BIGINT AS bytes
FROM _sample_usage
WHERE settled AND NOT in_gap AND bytes IS NOT NULL
    AND process_id NOT IN (SELECT process_id FROM _processes WHERE _not_recorded(missing, ['cuda_allocations', 'cuda_blocks']))
