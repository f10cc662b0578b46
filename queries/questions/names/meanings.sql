-- All that each of $names can mean in this trace, likeliest first.
--
-- filter, value  what selects it
-- noun, things   what it is, such as `module` and their paths
-- overlaps       the positions of the name's meanings with which it shares a call site. Those are one thing seen in two
--                ways, as a GELU module and its op are
WITH asked AS (SELECT DISTINCT unnest($names::VARCHAR[]) AS name),
named_modules AS (
    SELECT
        name, process_id, module, pattern, model, is_model,
        -- A model that has the name is another thing than the parts of other models that have it.
        if(bool_or(is_model) OVER (PARTITION BY name) AND min(model) OVER (PARTITION BY name) <> max(model) OVER (PARTITION BY name),
            model, NULL) AS only_model
    FROM _modules_by_name($names::VARCHAR[])
    JOIN (SELECT process_id, module, pattern, model FROM _modules) USING (module)
),
-- Many patterns are listed by their last names alone.
outer_modules AS (
    SELECT name, only_model, if(count(DISTINCT module) = 1, min(module), label || ' ×' || count(DISTINCT module)) AS thing
    FROM (
        SELECT *, if(count(DISTINCT pattern) OVER (PARTITION BY name) > 3, regexp_extract(pattern, '[^.]+(\.(\*|\d+))*$'), pattern) AS label
        FROM named_modules m
        WHERE NOT is_model
            AND NOT EXISTS (FROM named_modules o WHERE o.name = m.name AND o.module = regexp_extract(m.module, '(.*)\.', 1))
    )
    GROUP BY name, only_model, label
),
found AS (
    SELECT name, 0 AS precedence, 'hosts' AS filter, host AS value, 'host' AS noun, host AS thing, process_id, site_id
    FROM asked
    JOIN _processes ON lower(name) IN (lower(host), lower(split_part(host, '.', 1)))
    LEFT JOIN _sites USING (process_id)
    UNION ALL
    SELECT name, 1, 'ranks', rank::VARCHAR, 'rank', rank::VARCHAR, process_id, site_id
    FROM asked
    JOIN _processes ON lower(rpc_name) = lower(name) AND rank IS NOT NULL
    LEFT JOIN _sites USING (process_id)
    UNION ALL
    SELECT name, if(region IS NULL, 8, 2), 'region', name, if(region IS NULL, 'activity', 'region'), coalesce(region, lower(name)),
        process_id, site_id
    FROM _sites_by_region($names::VARCHAR[])
    UNION ALL
    -- A module that is called just that has its weights too, which the op of the same name has not.
    SELECT
        name, if(bool_or(list_contains(string_split(lower(module), '.'), lower(name))) OVER (PARTITION BY name), 3, 5), 'module',
        CASE WHEN only_model IS NULL THEN name WHEN is_model THEN called ELSE called || ' ' || name END,
        if(is_model, 'model', 'module'),
        if(is_model, concat_ws(' ', nullif(called, class), if(called = class, class, '(' || class || ')')), NULL), process_id, site_id
    FROM named_modules
    LEFT JOIN (SELECT process_id, module, site_id FROM _sites) USING (process_id, module)
    LEFT JOIN _named_models USING (model)
    UNION ALL
    SELECT name, 9, 'module', concat_ws(' ', called, name), 'module', thing, NULL, NULL
    FROM outer_modules
    LEFT JOIN _named_models ON model = only_model
    UNION ALL
    SELECT name, 4, 'op', name, 'op', op, process_id, site_id
    FROM (FROM asked JOIN (SELECT DISTINCT op FROM _sites) ON _is_op(op, [name]))
    JOIN _sites USING (op)
    UNION ALL
    SELECT name, if(suffix(value, '/'), 4, 6), 'file', value, if(suffix(value, '/'), 'package', if(is_user, 'file', 'library file')),
        if(suffix(value, '/'), rtrim(value, '/'), regexp_extract(file, '([^/\\]+[/\\])?[^/\\]+$')), process_id, site_id
    FROM (
        SELECT name, file, is_user, CASE
            WHEN _is_file(file, [name]) THEN name
            WHEN is_user AND _is_file(file, [name || '.py']) THEN name || '.py'
            WHEN contains(file, '-packages/' || lower(name) || '/') THEN lower(name) || '/'
        END AS value
        FROM asked, (SELECT DISTINCT file, is_user FROM _stack_frames)
        WHERE value IS NOT NULL
    )
    JOIN (SELECT DISTINCT file, stack_id FROM _stack_frames) USING (file)
    JOIN (SELECT stack_id, process_id, site_id FROM _sites) USING (stack_id)
    UNION ALL
    SELECT name, 7, 'call', function, if(regexp_full_match(function, '[A-Z]\w*'), 'class', 'function'), function, process_id, site_id
    FROM _sites_by_function($names::VARCHAR[])
    UNION ALL
    SELECT name, if(is_own, 10, 11), 'variable', scope || variable, 'variable', scope || variable, process_id, site_id
    FROM asked
    JOIN _variables ON lower(name) IN (lower(variable), lower(scope || variable))
),
meanings AS (
    SELECT
        name, filter, value, min(noun) AS noun, list_sort(list_distinct(list(thing))) AS things, min(precedence) AS precedence,
        list_distinct(list(_site_key(process_id, site_id))) AS sites
    FROM found
    GROUP BY name, filter, value
),
-- An attribute or a library's variable counts only if nothing else has the name, and a module's class is no function.
ranked AS (
    SELECT *, row_number() OVER (PARTITION BY name ORDER BY precedence, len(sites) DESC, value) - 1 AS position
    FROM meanings
    QUALIFY precedence < 11 OR min(precedence) OVER (PARTITION BY name) = 11
)
SELECT
    a.name, a.filter, a.value, a.noun, a.things,
    list(b.position) FILTER (
        a.position = b.position OR list_has_any(a.sites, b.sites)
            OR (a.filter, b.filter) IN (('module', 'call'), ('call', 'module'))
                AND (a.value IN (SELECT module_class FROM _modules) OR b.value IN (SELECT module_class FROM _modules))
    ) AS overlaps
FROM ranked a
JOIN ranked b USING (name)
GROUP BY a.name, a.filter, a.value, a.noun, a.things, a.position
ORDER BY a.name, a.position
