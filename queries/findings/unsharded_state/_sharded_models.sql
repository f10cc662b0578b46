-- For each process with a model that FSDP or DTensor shards: its unsharded size, and into how many units it is wrapped.
CREATE VIEW _sharded_models AS
SELECT
    process_id,
    max(parameter_bytes) AS whole_bytes,
    arg_max(trainable_bytes, parameter_bytes) AS trainable_bytes,
    max(try_cast(options::JSON ->> 'units' AS INTEGER)) AS units
FROM models
WHERE wrapper = 'fsdp' OR process_id IN (SELECT process_id FROM _sites WHERE origin = 'dtensor')
GROUP BY ALL
