-- What a word names in this trace, likeliest first.
SELECT DISTINCT filter, value, precedence
FROM (
    SELECT 'hosts' AS filter, host AS value, 0 AS precedence FROM _processes
    WHERE lower($name) IN (lower(host), lower(split_part(host, '.', 1)))
    UNION ALL
    SELECT 'ranks', rank::VARCHAR, 1 FROM _processes WHERE lower(rpc_name) = lower($name) AND rank IS NOT NULL
    UNION ALL
    SELECT 'region', $name, 2 FROM _sites WHERE list_contains(string_split(lower(region), '/'), lower($name))
    UNION ALL
    SELECT 'op', $name, 3 FROM _sites WHERE _is_op(op, [$name])
    UNION ALL
    SELECT 'module', $name, 4 FROM _sites WHERE _is_in_module(module, module_class, [$name])
    UNION ALL
    SELECT 'file', $name || '.py', 5 FROM _sites_at([$name || '.py'], 0)
    UNION ALL
    SELECT 'call', $name, 6 FROM _sites_inside($name)
)
ORDER BY precedence, value
