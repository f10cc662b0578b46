-- What else a GPU held at its peak, beside one process's allocator.
SELECT
    context_bytes + coalesce(library_bytes, 0) AS overhead_bytes,
    coalesce((SELECT sum(reserved_bytes) FROM _peak_usage WHERE gpu_id = $gpu_id AND process_id <> $process_id), 0)::BIGINT
        AS peer_bytes,
    (coalesce(foreign_bytes, 0) + greatest(unattributed_bytes, 0))::BIGINT AS foreign_bytes
FROM gpu_peaks
WHERE gpu_id = $gpu_id
