-- The modules of a model that was recorded under bare paths, and got a name once another with the same paths ran.
CREATE TABLE _renamed_modules AS
SELECT process_id, module, min(if(module = model, name, name || '.' || module)) AS new_name, min(name) AS model_name
FROM _raw_model_names
JOIN _raw_modules USING (process_id, model)
GROUP BY ALL
