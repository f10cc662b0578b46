-- What each process of the job held on a GPU at each sample.
CREATE TABLE _sample_usage AS
WITH listed AS (
    SELECT gpu_id, ts_ns, process_id, pid, used_bytes, matched_by FROM _nvml_rows JOIN _nvml_pids USING (host, pid)
),
-- A process that NVML never lists is there from its first use of the GPU until it ends.
unlisted AS (
    SELECT gpu_id, process_id, min(ts_ns) AS from_ns, any_value(ended_ns) AS ended_ns
    FROM (
        SELECT process_id, ordinal, ts_ns FROM _driver_totals
        UNION ALL
        SELECT process_id, ordinal, ts_ns FROM _allocator_totals WHERE reserved > 0 OR allocated > 0
    )
    LEFT JOIN _devices USING (process_id, ordinal)
    LEFT JOIN _process_ends USING (process_id)
    ANTI JOIN listed USING (gpu_id, process_id)
    GROUP BY ALL
),
present AS (
    SELECT * FROM listed
    UNION ALL BY NAME
    SELECT gpu_id, ts_ns, process_id
    FROM gpu_samples
    JOIN unlisted USING (gpu_id)
    WHERE ts_ns BETWEEN from_ns AND ended_ns
),
placed AS (
    SELECT p.*, rank, device, ordinal, settled, has_events, EXISTS (
        SELECT 1 FROM _gaps g WHERE g.process_id = p.process_id AND g.start_ns <= p.ts_ns AND p.ts_ns < g.end_ns
    ) AS in_gap
    FROM present p
    LEFT JOIN _devices USING (gpu_id, process_id)
    LEFT JOIN gpu_samples USING (gpu_id, ts_ns)
    LEFT JOIN _process_ends USING (process_id)
),
measured AS (
    SELECT
        p.*,
        if(l.ts_ns IS NULL AND has_events AND NOT in_gap, 0, allocated) AS tensor_bytes,
        if(l.ts_ns IS NULL AND has_events AND NOT in_gap, 0, reserved - allocated) AS cache_bytes,
        d.* EXCLUDE (process_id, ordinal, ts_ns)
    FROM placed p
    ASOF LEFT JOIN _allocator_totals l ON l.process_id = p.process_id AND l.ordinal = p.ordinal AND p.ts_ns >= l.ts_ns
    ASOF LEFT JOIN _driver_totals d ON d.process_id = p.process_id AND d.ordinal = p.ordinal AND p.ts_ns >= d.ts_ns
),
-- A context that was never measured is taken to be what is usually left over.
guessed AS (
    SELECT
        process_id,
        ordinal,
        quantile_disc(if(settled, used_bytes - tensor_bytes - cache_bytes - coalesce(library_bytes, 0), NULL), 0.5)
            AS guess
    FROM measured
    GROUP BY ALL
    HAVING count(context_bytes) = 0 AND guess > 0
),
pools AS (
    SELECT
        process_id, ordinal, ts_ns,
        sum(if(kind IN (_kind('segment_alloc'), _kind('segment_map')), bytes, -bytes))
            OVER (PARTITION BY process_id, ordinal ORDER BY ts_ns) AS pool_bytes
    FROM _summary_segment_events
    WHERE pool > 0 AND _is_segment_change(kind)
)
SELECT
    m.* REPLACE (
        coalesce(context_bytes, guess) AS context_bytes,
        context_bytes IS NULL OR context_estimated AS context_estimated
    ),
    tensor_bytes + cache_bytes + coalesce(m.context_bytes, guess, 0) + coalesce(library_bytes, 0) - used_bytes AS absent_bytes,
    -- A MemPool's own allocator can unmap its pages unknown to PyTorch, as vLLM's sleep mode does.
    if(settled AND pool_bytes > 0 AND absent_bytes >= 64 << 20, least(absent_bytes, pool_bytes), NULL)::BIGINT AS unmapped_bytes
FROM measured m
LEFT JOIN guessed USING (process_id, ordinal)
ASOF LEFT JOIN pools p ON p.process_id = m.process_id AND p.ordinal = m.ordinal AND m.ts_ns >= p.ts_ns
