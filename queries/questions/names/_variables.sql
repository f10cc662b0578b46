-- The variables and attributes that heap scans found to hold tensors, other than those of a model's own state.
-- `scope` is the function, for a local variable. `is_own` is true for one of the user's variables, and not an attribute.
CREATE VIEW _variables AS
WITH held AS (
    SELECT
        process_id, site_id, category, named_by_user, regexp_extract(path, '([^ ]+\(\): )[^(]*$', 1) AS scope,
        regexp_extract_all(regexp_extract(path, '[^ ]+$'), '[\pL_]\w*') AS parts
    FROM keepers
    -- A graph is reached from whichever variable the scan met first, and weights are not known as such while being built.
    WHERE named_by_user OR (via IN ('tensor', 'view') AND NOT regexp_matches(scope, 'init_*\('))
)
SELECT variable, if(variable = parts[1], scope, '') AS scope, named_by_user AND variable = parts[1] AS is_own, process_id, site_id
FROM (SELECT *, unnest(parts) AS variable FROM held)
QUALIFY NOT bool_or(category IN ('parameter', 'buffer')) OVER (PARTITION BY variable)
