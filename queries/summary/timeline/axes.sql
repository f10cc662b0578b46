-- The series to draw, each with the range and the width of a bucket.
SELECT process_id, ordinal, $start_ns::BIGINT AS from_ns, $end_ns::BIGINT AS to_ns, $width_ns::BIGINT AS width_ns
FROM _peaks
WHERE ($process_ids::INTEGER[] IS NULL OR list_contains($process_ids::INTEGER[], process_id))
    AND ($device::VARCHAR IS NULL OR device = $device)
ORDER BY ALL
