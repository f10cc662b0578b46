-- Each model with its class, and what the job calls it: its variable, or else its class. The variable is what comes
-- before a parameter's own name in the paths that heap scans found.
CREATE TABLE _named_models AS
WITH paths AS (
    SELECT DISTINCT replace(path, '[*]', '.*') AS path FROM keepers WHERE category = 'parameter' AND named_by_user
),
parameters AS (
    SELECT DISTINCT model, '.' || regexp_replace(name, '\b\d+\b', '*', 'g') AS name
    FROM _owners
    JOIN _modules USING (process_id, module)
),
-- A VAE's decoder.up_blocks.* ends as a UNet's up_blocks.* does, so the longest name counts.
prefixes AS (
    SELECT model, regexp_extract(left(path, -length(name)), '\w+$') AS variable
    FROM paths
    JOIN parameters ON suffix(path, name)
    QUALIFY rank() OVER (PARTITION BY path ORDER BY length(name) DESC) = 1
),
variables AS (
    SELECT model, variable
    FROM prefixes
    WHERE variable NOT IN ('', 'self')
    GROUP BY model, variable
    QUALIFY row_number() OVER (PARTITION BY model ORDER BY count(*) DESC, variable) = 1
)
SELECT model, class, coalesce(if(model = class, variable, NULL), model) AS called
FROM (SELECT model, min(module_class) AS class FROM _modules WHERE module = model GROUP BY model)
LEFT JOIN variables USING (model)
