-- One row per process group and member whose calls can be counted. A member is left out if the trace could lack
-- its latest calls. `group_rank` is its rank within the group.
CREATE TABLE _group_members AS
WITH definitions AS (
    SELECT
        process_id, group_name, (hash(group_name, ranks) >> 1)::BIGINT AS group_id, description, len(ranks) AS group_size,
        rank, list_position(ranks, rank) - 1 AS group_rank,
        count(*) OVER (PARTITION BY process_id, group_name) > 1 AS is_reused
    FROM _raw_groups
    LEFT JOIN _processes USING (process_id)
),
stopped AS (
    SELECT process_id FROM _facts WHERE key = 'exit' AND value LIKE '%"stopped"%'
)
SELECT d.* EXCLUDE (is_reused), truncated, late_start, mode = 'native' AS sees_ends
FROM definitions d
JOIN _processes USING (process_id)
ANTI JOIN stopped USING (process_id)
WHERE group_rank IS NOT NULL AND group_size > 1 AND mode <> 'imported' AND exit_state <> 'unknown'
    AND NOT _not_recorded(missing, ['collectives', 'groups', 'disk', 'paused'])
    AND group_id NOT IN (SELECT group_id FROM definitions WHERE is_reused)
