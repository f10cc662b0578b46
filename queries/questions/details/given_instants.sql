-- Points in time that an earlier query chose.
SELECT
    unnest($at_process_ids::INTEGER[]) AS process_id, unnest($at_devices::VARCHAR[]) AS device,
    unnest($at_times::BIGINT[]) AS ts_ns, unnest($at_seqs::BIGINT[]) AS seq
