-- The names in the trace that are most like $name, and then those of the models and their main parts.
WITH names AS (
    SELECT 'module' AS noun, unnest(string_split(module, '.') || [module_class]) AS name, false AS is_main FROM _modules
    UNION SELECT 'function', function, false FROM _stack_frames WHERE NOT regexp_matches(function, '<|__|\.forward$')
    UNION SELECT 'region', region, true FROM _sites
    UNION SELECT 'variable', variable, false FROM _variables
    UNION SELECT 'module', called, true FROM _named_models QUALIFY count(*) OVER () > 1
    UNION SELECT 'module', part, true FROM _modules WHERE contains(part, '*') OR (part = trunk AND NOT contains(part, '.'))
),
compared AS (
    SELECT
        noun, name, bool_or(is_main) AS is_main, string_split(_snake_case(string_split(name, '.')[-1]), '_') AS words,
        NOT contains(name, '*') AND (
            list_has_any(words, regexp_split_to_array(rtrim(_snake_case($name), 's'), '[ _]') || [lower($name)])
            OR damerau_levenshtein(lower(name), lower($name)) <= length($name) // 4
        ) AS is_near
    FROM names
    WHERE name IS NOT NULL
    GROUP BY noun, name
)
SELECT noun, name, is_near
FROM compared
WHERE is_near OR is_main
ORDER BY is_near DESC, noun = 'function', name NOT IN (SELECT called FROM _named_models QUALIFY count(*) OVER () > 1),
    NOT contains(name, '*'), length(name), name
LIMIT 6
