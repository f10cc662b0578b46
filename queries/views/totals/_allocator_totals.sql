-- The allocator's known totals on each GPU, for ASOF joins. `reserved` is exact at any time, and `allocated` at each
-- NVML sample.
CREATE TABLE _allocator_totals AS
SELECT process_id, ordinal, ts_ns, arg_max(allocated, seq) AS allocated, _known(arg_max(reserved, seq)) AS reserved
FROM (
    SELECT process_id, ordinal, end_ns AS ts_ns, end_seq AS seq, end_bytes AS allocated, end_reserved AS reserved
    FROM _intervals WHERE source <> 'checkpoint'
    UNION ALL
    SELECT process_id, device, ts_ns, seq, allocated, reserved FROM _summary_sampled_totals
    UNION ALL
    SELECT process_id, ordinal, ts_ns, seq, allocated, reserved FROM _summary_segment_events WHERE _is_segment_change(kind)
)
WHERE ordinal >= 0
GROUP BY ALL
