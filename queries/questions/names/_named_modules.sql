-- What each module's row is under two groupings: its model, or the outermost module around it that $module selects,
-- where a list stands for its items. It is written in place of each call.
CREATE MACRO _named_modules() AS TABLE
WITH selected AS (
    SELECT NULL::VARCHAR AS module, NULL::VARCHAR AS module_class WHERE false
    UNION SELECT module, module_class FROM _modules_by_name([one FOR one IN $module::VARCHAR[] IF NOT _is_layer(one)]) WHERE $group_by = 'named_module'
),
around AS (
    SELECT module, array_to_string(string_split(module, '.')[:depth], '.') AS outer_module, depth
    FROM (SELECT module, generate_subscripts(string_split(module, '.'), 1) AS depth FROM selected)
)
SELECT module, arg_min(outer_module, depth) AS outer_module
FROM around
WHERE outer_module IN (SELECT module FROM selected WHERE coalesce(module_class, '') NOT IN ('ModuleList', 'ModuleDict'))
GROUP BY module
UNION FROM (SELECT module, min(called) FROM _modules JOIN _named_models USING (model) GROUP BY ALL) WHERE $group_by = 'model'
