-- One row per host, line and `usage`: CPU tensors that several ranks hold at once, each from the same line and of
-- the same size. Contents are not recorded. Tensors in shared memory and in mapped files are no copies, and are not here.
WITH made AS (
    SELECT process_id, site_id, sum(blocks) AS made FROM site_stats WHERE device = 'cpu' GROUP BY ALL
),
-- A module whose parameters get gradients is trained. Its copies drift apart unless the ranks are replicas.
trained AS (
    SELECT DISTINCT process_id, owner FROM holders WHERE device = 'cpu' AND category IN ('gradient', 'optimizer_state')
),
blocks AS (
    SELECT
        process_id, h.host, h.rank, h.file, h.line, bytes, allocated_ns, freed_ns, origin,
        CASE
            WHEN freed_ns < last_work_ns THEN 'start_up'
            WHEN h.category = 'parameter' AND trains AND (t.owner IS NOT NULL OR mostly_trainable) THEN 'trained'
            WHEN h.category IN ('parameter', 'buffer') OR origin IN ('torch.load', 'deepcopy')
                OR s.innermost_file LIKE '%torch/nn/modules/%' THEN 'model'
            ELSE 'data'
        END AS usage
    FROM holders h
    JOIN _sites s USING (process_id, site_id)
    JOIN _rank_work USING (process_id)
    JOIN (SELECT process_id, trains FROM devices WHERE device = 'cpu') USING (process_id)
    LEFT JOIN _activity USING (process_id)
    LEFT JOIN made USING (process_id, site_id)
    LEFT JOIN trained t USING (process_id, owner)
    LEFT JOIN (
        SELECT process_id, sum(trainable_bytes) > 0.5 * sum(parameter_bytes) AS mostly_trainable FROM models GROUP BY ALL
    ) USING (process_id)
    WHERE moment = 'peak' AND device = 'cpu' AND h.category IN ('parameter', 'buffer', 'loaded', 'unknown')
        AND h.phase = 'other' AND h.collective IS NULL AND s.caller_rank IS NULL
        AND NOT list_has_any(origins, ['shared_memory.fd', 'shared_memory.file'])
        AND (NOT list_has_any(origins, ['fsdp', 'dtensor', 'dataloader']) OR list_contains(origins, 'state_dict'))
        AND (usage <> 'trained' OR (reduces AND NOT is_stage))
        AND (usage <> 'model' OR NOT is_stage)
    -- A line that allocates again and again makes batches.
    QUALIFY usage IN ('model', 'trained') OR 2 * count(*) OVER (PARTITION BY process_id, site_id) > made
),
untouched AS (
    SELECT process_id
    FROM (SELECT process_id, sum(bytes) AS bytes, max(allocated_ns) AS whole_ns FROM blocks GROUP BY ALL)
    JOIN host_memory USING (process_id)
    WHERE ts_ns > whole_ns AND tensor_bytes >= bytes
    GROUP BY ALL
    HAVING max(ts_ns - whole_ns) > _duplicate_limits().fill_ns
        AND max(private_bytes / bytes) < _duplicate_limits().resident_share
),
copies AS (
    SELECT
        host, file, line, usage, bytes, rank, process_id, count(*) AS blocks, any_value(origin) AS origin,
        min(allocated_ns) AS from_ns, max(coalesce(freed_ns, _never())) AS until_ns
    FROM blocks
    ANTI JOIN untouched USING (process_id)
    GROUP BY host, file, line, usage, bytes, rank, process_id
    QUALIFY until_ns >= max(from_ns) OVER (PARTITION BY host, file, line, usage, bytes)  -- they were live together
),
sizes AS (
    SELECT
        host, file, line, usage, any_value(origin) AS origin, list(rank) AS ranks, list(process_id) AS process_ids,
        bytes * max(blocks) AS copy_bytes, bytes * sum(blocks) AS held_bytes
    FROM copies
    GROUP BY host, file, line, usage, bytes
    HAVING count(*) > 1
),
lines AS (
    SELECT
        host, file, line, usage, any_value(origin) AS origin,
        list_sort(list_distinct(flatten(list(ranks)))) AS ranks,
        list_sort(list_distinct(flatten(list(process_ids)))) AS process_ids,
        sum(copy_bytes) AS copy_bytes, sum(held_bytes) AS held_bytes, sum(held_bytes - copy_bytes) AS saving_bytes,
        sum(sum(copy_bytes)) OVER alike AS host_copy_bytes,
        sum(sum(held_bytes)) OVER alike AS host_held_bytes,
        host_held_bytes - host_copy_bytes AS host_saving_bytes
    FROM sizes
    GROUP BY host, file, line, usage
    HAVING sum(copy_bytes) >= _duplicate_limits().least_line_bytes
    WINDOW alike AS (PARTITION BY host, usage)
)
SELECT
    lines.*, 'cpu' AS device, limit_bytes,
    host_saving_bytes >= _duplicate_limits().fault_bytes[usage]
        OR oom_kill_ns IS NOT NULL OR host_held_bytes > _duplicate_limits().short_share * limit_bytes AS is_fault
FROM lines
LEFT JOIN _host_pressure USING (host)
WHERE host_saving_bytes >= _duplicate_limits().least_bytes['model']
QUALIFY max(host_saving_bytes) OVER (PARTITION BY usage) >= _duplicate_limits().least_bytes[usage]
ORDER BY host_saving_bytes DESC, host, saving_bytes DESC, file, line
