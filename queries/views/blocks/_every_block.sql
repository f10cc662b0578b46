-- A free row has all that is known of its block, so the events stream through with no pairing.
CREATE VIEW _every_block AS
SELECT
    process_id, host, rank, device::INTEGER AS ordinal, allocation_id, site_id, bytes, requested_bytes,
    category AS label, owner_id, allocated_ns, allocated_step, address, stream, pool, thread,
    ts_ns AS freed_ns, step AS freed_step, freed_in, 'freed' AS end_state
FROM _events
WHERE kind BETWEEN 1 AND 2
UNION ALL
SELECT
    process_id, host, rank, device, allocation_id, site_id, bytes, requested_bytes,
    category, owner_id, allocated_ns, allocated_step, address, stream, pool, thread,
    NULL, NULL, NULL, end_state
FROM _unfreed
LEFT JOIN _processes USING (process_id)
