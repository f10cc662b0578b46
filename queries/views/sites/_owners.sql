-- The parameters and buffers, named as their modules are.
CREATE VIEW _owners AS
SELECT
    process_id, owner_id, coalesce(model_name || '.' || name, name) AS name, coalesce(new_name, module) AS module, dtype, shape,
    elements
FROM _raw_owners
LEFT JOIN _renamed_modules USING (process_id, module)
