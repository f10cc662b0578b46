-- The processes that have usage facts, and lost none. A lost row could be the one that says that a block is needed.
CREATE VIEW _observed_processes AS
WITH tables AS (SELECT ['block_usage', 'block_keepers', 'retained_graphs'] AS names)
SELECT process_id
FROM _processes, tables
WHERE process_id IN (SELECT process_id FROM _raw_observations) AND NOT _not_recorded(missing, names)
    AND process_id NOT IN (SELECT process_id FROM _listed_facts('truncated') WHERE list_contains(names, entry ->> '$'))
