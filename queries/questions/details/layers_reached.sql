-- For an OOM inside a repeated layer: how many more of them were to run, if each of the earlier ones kept activations.
WITH failing AS (
    SELECT process_id, layer, layer_number, trunk
    FROM ooms
    JOIN _modules USING (process_id, module)
    WHERE oom_id = $oom_id AND layer_number IS NOT NULL
),
siblings AS (
    SELECT DISTINCT m.layer, m.layer_number < f.layer_number AS is_earlier, m.layer_number > f.layer_number AS is_later
    FROM _modules m
    JOIN failing f USING (process_id, trunk)
),
kept AS (
    SELECT layer, sum(bytes) AS bytes
    FROM _live_blocks
    SEMI JOIN failing USING (process_id, trunk)
    WHERE moment = 'oom' AND oom_id = $oom_id AND category IN ('activation', 'kv_cache', 'temporary')
    GROUP BY layer
)
SELECT
    (SELECT layer FROM failing) AS layer, count(*) AS layers, count(*) FILTER (is_later) AS remaining,
    min(coalesce(bytes, 0)) FILTER (is_earlier) AS each_bytes
FROM siblings
LEFT JOIN kept USING (layer)
-- Where the layers differ much, as a convolutional network's do, the earlier ones say little of the later.
HAVING remaining > 0 AND each_bytes > 0.8 * max(bytes) FILTER (is_earlier) AND count(bytes) FILTER (is_later) = 0
