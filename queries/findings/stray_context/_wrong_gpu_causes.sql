-- Why each process uses a GPU that is not its own. `tensors` is false for what created its context there, and true for
-- the call site that allocated the most there.
CREATE TABLE _wrong_gpu_causes AS
WITH on_wrong_gpu AS (
    SELECT d.process_id, d.device, d.allocations, created_ns, c.site_id, c.function, current_device, thread
    FROM devices d
    LEFT JOIN contexts c USING (process_id, device)
    WHERE d.stray
),
largest AS (
    SELECT process_id, device, arg_max(site_id, (bytes, -site_id)) AS site_id
    FROM (SELECT process_id, device, site_id, sum(bytes) AS bytes FROM site_stats GROUP BY ALL)
    SEMI JOIN on_wrong_gpu USING (process_id, device)
    GROUP BY ALL
),
calls AS (
    SELECT *, false AS tensors FROM on_wrong_gpu
    UNION ALL BY NAME
    SELECT s.* REPLACE (l.site_id AS site_id), true AS tensors FROM on_wrong_gpu s JOIN largest l USING (process_id, device)
),
gpus_used AS (
    SELECT process_id, count(*) FILTER (allocations > 0 AND gpu_id IS NOT NULL) AS gpus_with_tensors
    FROM devices
    GROUP BY ALL
),
chosen AS (
    SELECT process_id, min(created_ns) AS chosen_ns FROM contexts WHERE call = 'set_device' AND NOT stray GROUP BY ALL
),
-- torch.load makes this closure only when it is given a map_location.
mapped AS (
    SELECT stack_id FROM _stack_frames WHERE function = 'restore_location' OR function LIKE '%>.restore_location'
)
SELECT
    process_id, device, tensors, created_ns, current_device, file, line,
    coalesce(call, a.function) AS call,
    CASE
        WHEN list_contains(origins, 'torch.load') THEN
            if(stack_id IN (SELECT stack_id FROM mapped), 'wrong_map_location', 'no_map_location')
        WHEN allocations = 0 AND current_device <> device AND gpus_with_tensors > 1 AND (
            a.function LIKE '%PeerAccess' OR op IN ('aten::to', 'aten::_to_copy', 'aten::copy_')
            OR origin LIKE 'data\_parallel%' ESCAPE '\'
        ) THEN 'peer_copy'
        WHEN allocations = 0 AND rpc_name IS NOT NULL AND file IS NULL AND thread <> pid THEN 'rpc_thread'
        WHEN call = 'set_device' OR current_device <> device THEN 'named'
        WHEN current_device IS NULL THEN 'unknown'
        WHEN thread <> pid THEN 'thread'
        WHEN chosen_ns < created_ns THEN 'switched'
        WHEN chosen_ns > created_ns THEN 'chosen_late'
        ELSE 'never_chosen'
    END AS cause
FROM calls a
LEFT JOIN _sites USING (process_id, site_id)
LEFT JOIN _processes USING (process_id)
LEFT JOIN gpus_used USING (process_id)
LEFT JOIN chosen USING (process_id)
