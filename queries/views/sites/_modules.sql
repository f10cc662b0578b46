-- Every module that is known, with its position in the model.
--
-- classes  its own and those of the modules around it
-- pattern  its path with * for each number that it shares with a sibling of the same class: model.layers.*.mlp.up_proj
--          It never starts with *: the layers of a top-level Sequential are model.*
-- part     the pattern, cut one level below the repeated block: model.layers.*.mlp
-- trunk    the pattern, cut at that block, or else at the first fork: model.layers.*
-- layer    the repeated block that it lies in, or else itself: model.layers.3
-- own_part and own_trunk are part and trunk with the real numbers in place of *.
CREATE TABLE _modules AS
WITH listed AS (
    SELECT process_id, coalesce(new_name, module) AS module, module_class, coalesce(model_name, model) AS model
    FROM _raw_modules
    LEFT JOIN _renamed_modules USING (process_id, module)
    UNION ALL
    SELECT DISTINCT process_id, module, module_class, NULL FROM _sites WHERE module IS NOT NULL
    UNION ALL
    SELECT DISTINCT process_id, module, NULL, NULL FROM _owners WHERE module IS NOT NULL
),
known AS (
    SELECT process_id, module, min(module_class) AS module_class, min(model) AS model
    FROM listed
    GROUP BY ALL
),
-- Ranks mostly run one model, so the paths are interpreted once for all.
paths AS (
    SELECT module, min(module_class) AS module_class, min(model) AS model, string_split(module, '.') AS parts
    FROM known
    GROUP BY module
),
components AS (
    SELECT
        module, model, depth, parts[depth] AS name, array_to_string(parts[:depth], '.') AS prefix,
        array_to_string(parts[:depth - 1], '.') AS parent
    FROM (SELECT *, generate_subscripts(parts, 1) AS depth FROM paths)
),
prefixes AS (
    SELECT
        prefix, module_class,
        count(*) FILTER (prefix IS DISTINCT FROM module_class) OVER (PARTITION BY parent) > 1 AS has_siblings,
        is_number AND count(*) FILTER (is_number) OVER (PARTITION BY parent, module_class) > 1 AS is_repeated
    FROM (SELECT DISTINCT prefix, parent, regexp_full_match(name, '\d+') AS is_number FROM components)
    LEFT JOIN paths ON module = prefix
),
folded AS (
    SELECT
        components.module,
        list_distinct(list_append(list(prefixes.module_class), any_value(whole.module_class))) AS classes,
        list(name ORDER BY depth) AS names,
        list(if(is_repeated, '*', name) ORDER BY depth) AS starred,
        min(depth) FILTER (is_repeated) AS first_star,
        if(first_star = 1, 'model.', '') AS root,
        coalesce(first_star, min(depth) FILTER (has_siblings), max(depth)) AS cut  -- below wrappers such as PEFT's
    FROM components
    JOIN prefixes USING (prefix)
    LEFT JOIN paths AS whole ON whole.module = components.model
    GROUP BY components.module
)
SELECT
    process_id, module, module_class, model, list_sort(classes) AS classes,
    root || array_to_string(starred, '.') AS pattern,
    root || array_to_string(starred[:cut + 1], '.') AS part,
    root || array_to_string(starred[:cut], '.') AS trunk,
    array_to_string(names[:coalesce(first_star, len(names))], '.') AS layer,
    array_to_string(names[:cut + 1], '.') AS own_part,
    array_to_string(names[:cut], '.') AS own_trunk,
    try_cast(names[first_star] AS BIGINT) AS layer_number
FROM known
JOIN folded USING (module)
