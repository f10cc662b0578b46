-- The entries of a fact that is a list.
CREATE MACRO _listed_facts(name) AS TABLE
SELECT process_id, host, rank, unnest(value::JSON -> '$[*]') AS entry
FROM _facts
LEFT JOIN _processes USING (process_id)
WHERE key = name
