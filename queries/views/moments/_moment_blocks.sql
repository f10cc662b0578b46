-- The blocks that are known to occupy memory at each moment, with their final labels and fates.
--
-- A block is seen at the close of each file that it outlives, and in its free rows. It is certainly there
-- from its allocation to its last sighting, so in a gap this gives a lower bound.
CREATE TABLE _moment_blocks AS
WITH sightings AS (
    SELECT
        c.*,
        if(is_final, _never(), last_seq) AS there_seq,
        if(is_final, _never(), last_ns) AS there_ns,
        leaves_live
    FROM _summary_closing c
    LEFT JOIN _files USING (file_id)
    WHERE source IS NOT NULL
    UNION ALL
    SELECT *, seq - 1, ts_ns - 1, false FROM (SELECT * FROM _summary_frees UNION ALL SELECT * FROM _moment_frees)
),
lives AS (
    SELECT
        process_id,
        allocation_id,
        -- Kinds 3 and 18 come after a deferred free, when the block no longer counts as allocated.
        max(CASE WHEN kind = 2 THEN seq - 1 WHEN kind NOT IN (3, 18) THEN there_seq END) AS held_seq,
        max(CASE WHEN kind = 2 THEN ts_ns - 1 WHEN kind NOT IN (3, 18) THEN there_ns END) AS held_ns,
        max(there_seq) AS there_seq,
        max(there_ns) AS there_ns,
        bool_or(leaves_live AND kind <> 18) AS live
    FROM sightings
    GROUP BY ALL
),
blocks AS (
    SELECT * EXCLUDE (there_seq, there_ns), kind IN (1, 2) AS freed
    FROM sightings
    QUALIFY row_number() OVER (PARTITION BY process_id, allocation_id ORDER BY freed DESC, seq DESC) = 1
)
SELECT
    moment_id,
    b.process_id,
    m.ordinal,
    NOT coalesce(cut_seq <= held_seq OR cut_ns <= held_ns, false) AS deferred,
    b.allocation_id, site_id, bytes, requested_bytes, category AS label, owner_id, allocated_ns, allocated_step,
    address, stream, pool, thread, freed_in,
    if(freed, b.ts_ns, NULL) AS freed_ns,
    if(freed, step, NULL) AS freed_step,
    CASE WHEN freed THEN 'freed' WHEN live THEN 'live' ELSE 'lost' END AS end_state
FROM blocks b
LEFT JOIN lives USING (process_id, allocation_id)
JOIN _moments m ON m.process_id = b.process_id AND m.ordinal = b.device
WHERE b.allocation_id <= cut_seq AND allocated_ns <= cut_ns AND (cut_seq <= there_seq OR cut_ns <= there_ns)
