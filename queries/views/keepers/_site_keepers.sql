-- For each series of call sites, the variable that kept the most of its blocks alive in any heap scan, as that scan saw
-- it. Two things say nothing about what kept the blocks alive during the run: the last traceback after a crash, which
-- holds whatever was running, and the garbage that a function leaves when it returns. A scan at the peak is used only
-- where no other saw the blocks, since it also finds the variables of the running pass.
CREATE TABLE _site_keepers AS
WITH held AS (
    SELECT
        process_id, device, census_id, merged_id,
        _keeper_name(path, container, container_kind, category) AS name,
        sum(bytes)::BIGINT AS site_bytes, sum(blocks)::BIGINT AS site_blocks,
        bool_and(reason = 'exit' AND via = 'cycle') AS is_left_behind
    FROM keepers
    JOIN _merged_sites USING (process_id, site_id)
    WHERE path IS NOT NULL AND NOT (reason = 'exit' AND via = 'traceback' AND NOT named_by_user)
    GROUP BY ALL
)
SELECT DISTINCT ON (process_id, device, merged_id)
    process_id, device, merged_id AS site_id, site_bytes, site_blocks, reason, step AS scan_step, keeper,
    -- One call site can fill several collections, as the parts of a loader's batches do.
    list(name) FILTER (keeper.kind IS NOT NULL AND site_blocks >= _leak_limits().least_entries)
        OVER (PARTITION BY process_id, device, merged_id, census_id) AS collections
FROM held
JOIN _keeper_totals USING (process_id, device, census_id, name)
ORDER BY process_id, device, merged_id, reason = 'peak', is_left_behind, site_blocks DESC, site_bytes DESC, census_id DESC, name
