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
    -- A module that is called just that has its weights too, which the op of the same name has not.
    SELECT 'module', $name, 3 FROM _modules WHERE list_contains(string_split(lower(module), '.'), lower($name))
    UNION ALL
    SELECT 'op', $name, 4 FROM (SELECT DISTINCT op FROM _sites) WHERE _is_op(op, [$name])
    UNION ALL
    SELECT 'module', $name, 5 FROM _modules_by_name([$name::VARCHAR])
    -- It must begin a word of the name, or `bed` would be an embedding.
    WHERE _spellings(lower(replace($name, '_', ''))) LIKE '%|%' OR regexp_matches(
        lower(regexp_replace(concat_ws(' ', module, module_class), '([a-z\d])([A-Z])', '\1 \2', 'g')),
        '(^|[ ._])' || array_to_string([regexp_escape(c) FOR c IN string_split(lower(replace($name, '_', '')), '')], '[ _]?')
    )
    UNION ALL
    SELECT if(is_user, 'file', 'library'), wanted, 6
    FROM (SELECT DISTINCT file, is_user FROM _stack_frames), (SELECT unnest([$name, $name || '.py']) AS wanted)
    WHERE _is_file(file, [wanted])
    UNION ALL
    SELECT 'library', $name || '/', 7 FROM _stack_frames WHERE contains(file, '-packages/' || $name || '/')
    UNION ALL
    SELECT 'call', $name, 8 FROM _sites_inside($name)
)
ORDER BY precedence, value
