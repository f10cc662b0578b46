-- One row per process and root module that ran.
CREATE VIEW models AS
SELECT
    process_id, host, rank,
    entry ->> 'class' AS class,  -- the module's class
    entry ->> 'wrapper' AS wrapper,  -- ddp, data_parallel or fsdp
    try_cast(entry ->> 'parameter_bytes' AS BIGINT) AS parameter_bytes,  -- the size of its parameters, before any sharding
    try_cast(entry ->> 'trainable_bytes' AS BIGINT) AS trainable_bytes,  -- the size of the parameters that require a gradient
    entry ->> 'options' AS options,  -- the wrapper's settings, as JSON text
    coalesce(n.name, entry ->> 'name', entry ->> 'class') AS name,  -- the name of its root module in `module` columns
    try_cast(entry ->> 'parameters' AS BIGINT) AS parameters,  -- how many elements its parameters have
    try_cast(entry ->> 'trainable_parameters' AS BIGINT) AS trainable_parameters  -- how many of those elements require a gradient
FROM _listed_facts('models') f
LEFT JOIN (SELECT process_id AS owner_id, model, name FROM _raw_model_names) n
    ON owner_id = process_id AND model = (entry ->> 'name')
