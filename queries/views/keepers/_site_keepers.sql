-- For each series of call sites, the variable that kept the most of its blocks alive in any heap scan, as that scan saw
-- it. Two things say nothing about what kept the blocks alive during the run: the last traceback after a crash, which
-- holds whatever was running, and the garbage that a function leaves when it returns.
CREATE TABLE _site_keepers AS
WITH held AS (
    SELECT
        process_id, device, census_id, merged_id,
        _keeper_name(path, container, container_kind, category) AS name,
        sum(bytes)::BIGINT AS site_bytes,
        bool_and(reason = 'exit' AND via = 'cycle') AS is_left_behind
    FROM keepers
    JOIN _merged_sites USING (process_id, site_id)
    WHERE path IS NOT NULL AND NOT (reason = 'exit' AND via = 'traceback' AND NOT named_by_user)
    GROUP BY ALL
)
SELECT DISTINCT ON (process_id, device, merged_id) process_id, device, merged_id AS site_id, site_bytes, keeper
FROM held
JOIN _keeper_totals USING (process_id, device, census_id, name)
ORDER BY process_id, device, merged_id, is_left_behind, site_bytes DESC, census_id DESC, name
