-- Sites that differ only in shapes, region or id are one call site in the program. The first stands for them all.
CREATE TABLE _merged_sites AS
SELECT
    process_id,
    site_id,
    min(site_id) OVER (PARTITION BY process_id, stack_id, op, module, phase, backward_node) AS merged_id
FROM _sites
