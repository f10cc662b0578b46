-- For each heap scan, device and collection: what else keeps its blocks alive. NULL is a holder that has no variable.
CREATE VIEW _other_keepers AS
WITH collections AS (
    SELECT process_id, census_id, device, container, sum(bytes) AS kept_bytes, max(container_length) AS entries
    FROM _raw_keepers
    GROUP BY ALL
),
others AS (
    SELECT process_id, census_id, device, container, if(regexp_full_match(other, '<\w+>(\[\*\])*'), NULL, other) AS path, max(bytes) AS bytes
    FROM _raw_other_keepers
    WHERE other IS DISTINCT FROM '<UntypedStorage>'  -- the tensor's own
    GROUP BY ALL
)
SELECT process_id, census_id, device, container, list(path ORDER BY bytes DESC, path) AS other_keepers
FROM others
JOIN collections USING (process_id, census_id, device, container)
JOIN _raw_censuses USING (process_id, census_id)
JOIN _processes USING (process_id)
WHERE bytes >= kept_bytes * least(1, greatest(_leak_limits().minor_share, _leak_limits().shared_entries / entries))
    -- While a module's call runs, or a traceback keeps it, it has copies of the module's hooks.
    AND NOT (ends_with(container, '_hooks') AND coalesce(path LIKE 'inner(): %', reason <> 'exit' OR exit_state = 'exception'))
GROUP BY ALL
