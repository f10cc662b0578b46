-- One row per process and device on which garbage piles up between collections: what was waiting for the garbage
-- collector at the peak, of the call sites whose blocks it frees over and over.
CREATE TABLE _gc_totals AS
WITH collected AS (
    SELECT process_id, device, merged_id, sum(gc_bytes) AS gc_bytes
    FROM site_stats
    JOIN _merged_sites USING (process_id, site_id)
    GROUP BY ALL
    -- One collection as the job ends says nothing of what held the blocks until then.
    HAVING sum(gc_blocks) >= _gc_limits().least_blocks AND min(first_ns) + max(max_lifetime_ns) < max(last_ns)
),
waiting AS (
    SELECT
        process_id, rank, device, merged_id, gc_bytes, op, file, line,
        sum(bytes) AS bytes, count(*) AS blocks, count(DISTINCT step) AS waited_steps
    FROM holders
    JOIN _merged_sites USING (process_id, site_id)
    JOIN collected USING (process_id, device, merged_id)
    WHERE moment = 'peak' AND (freed_in = 'gc' OR end_state <> 'freed')
    GROUP BY ALL
)
SELECT
    process_id, rank, device, peak_bytes,
    arg_max(COLUMNS('^(file|line|op)$'), (bytes, merged_id)),
    sum(bytes)::BIGINT AS waiting_bytes,
    sum(blocks)::BIGINT AS waiting_blocks,
    sum(gc_bytes)::BIGINT AS collected_bytes,
    list(merged_id ORDER BY merged_id) AS site_ids
FROM waiting
JOIN (SELECT process_id, device, peak_bytes FROM _peaks) USING (process_id, device)
JOIN _run_lengths USING (process_id)
WHERE if(steps > 0, waited_steps, blocks) >= _gc_limits().least_wait
GROUP BY ALL
HAVING waiting_bytes >= greatest(_gc_limits().least_bytes, peak_bytes / _gc_limits().peak_parts)
