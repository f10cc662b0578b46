-- The entries of a fact that is a list.
CREATE MACRO _listed_facts(name) AS TABLE
SELECT process_id, host, rank, unnest(value::JSON -> '$[*]') AS entry
FROM facts
WHERE key = name
