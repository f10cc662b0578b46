-- The live bytes of the selected blocks after each of their allocations and frees, and in a row with 0 `bytes` at the
-- start of each step. This reads every event of the processes in $process_ids. It is written in place of each call.
CREATE MACRO _running_total() AS TABLE
WITH selected AS (
    SELECT process_id, device, allocation_id, bytes, allocated_ns, step, freed_ns, freed_step, freed_in, end_state
    FROM allocations
    WHERE end_state != 'lost'
        AND list_contains($process_ids::INTEGER[], process_id)  -- unlike _among, this skips the other processes' files
        AND _selected_block()
),
starts AS (
    SELECT process_id, device, step, coalesce(min(start_ns) FILTER (phase = 'forward'), min(start_ns)) - 1 AS ts_ns
    FROM phases
    GROUP BY ALL
),
changes AS (
    SELECT process_id, device, step, allocated_ns AS ts_ns, allocation_id, bytes FROM selected
    UNION ALL BY NAME
    SELECT process_id, device, freed_step AS step, freed_ns AS ts_ns, allocation_id, -bytes AS bytes, freed_in
    FROM selected
    WHERE end_state = 'freed'
    UNION ALL BY NAME
    SELECT *, 0 AS bytes FROM starts SEMI JOIN selected USING (process_id, device)
)
SELECT
    *,
    sum(bytes) OVER (
        PARTITION BY process_id, device ORDER BY ts_ns NULLS FIRST, allocation_id, bytes DESC ROWS UNBOUNDED PRECEDING
    ) AS level
FROM changes
