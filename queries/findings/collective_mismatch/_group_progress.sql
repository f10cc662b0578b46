-- One row per process group and member whose calls can be counted: how many collectives it has entered.
-- A member is left out if the trace could lack its latest calls.
CREATE TABLE _group_progress AS
WITH definitions AS (
    SELECT
        process_id, group_name, hash(group_name, ranks) AS group_id, description, ranks,
        count(*) OVER (PARTITION BY process_id, group_name) > 1 AS is_reused
    FROM _raw_groups
),
members AS (
    SELECT group_id, group_name, description, len(ranks) AS group_size, unnest(ranks) AS rank
    FROM (SELECT DISTINCT ON (group_id) * FROM definitions)
    WHERE group_id NOT IN (SELECT group_id FROM definitions WHERE is_reused)
),
counts AS (
    SELECT process_id, group_name, max(seq) + 1 AS calls FROM _raw_collectives WHERE seq IS NOT NULL GROUP BY ALL
),
stopped AS (
    SELECT process_id FROM _facts WHERE key = 'exit' AND value LIKE '%"stopped"%'
)
SELECT m.*, process_id, coalesce(calls, 0) AS calls
FROM members m
JOIN _processes p USING (rank)
LEFT JOIN counts c USING (process_id, group_name)
ANTI JOIN stopped USING (process_id)
WHERE mode <> 'imported' AND exit_state <> 'unknown'
    AND NOT _lacks(missing, ['collectives', 'groups', 'disk', 'paused'])
    AND (c.calls IS NOT NULL OR NOT (truncated OR late_start))
-- Nobody gets past a group's first collective alone, so a member with no calls at all has lost its file.
QUALIFY process_id IN (SELECT process_id FROM counts) OR max(c.calls) OVER (PARTITION BY group_id) <= 1
