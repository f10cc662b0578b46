-- One row per process and root module that ran.
CREATE VIEW models AS
SELECT
    process_id, host, rank,
    entry ->> 'class' AS class,  -- the module's class
    entry ->> 'wrapper' AS wrapper,  -- ddp, data_parallel or fsdp
    try_cast(entry ->> 'parameter_bytes' AS BIGINT) AS parameter_bytes,  -- of whole, unsharded parameters
    try_cast(entry ->> 'trainable_bytes' AS BIGINT) AS trainable_bytes,  -- of those that require a gradient
    entry ->> 'options' AS options  -- the wrapper's settings, as JSON text
FROM _listed_facts('models')
