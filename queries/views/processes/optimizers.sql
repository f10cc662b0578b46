-- One row per process and optimizer that stepped.
CREATE VIEW optimizers AS
SELECT
    process_id, host, rank,
    entry ->> 'class' AS class,  -- the optimizer's class
    entry ->> 'options' AS options  -- its foreach and fused settings, as JSON text
FROM _listed_facts('optimizers')
