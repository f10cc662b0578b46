-- One row per process and fact about it, such as `versions`, `settings` or `allocator`.
CREATE VIEW facts AS
SELECT
    process_id, host, rank,
    key,  -- the fact's name
    value  -- the fact's value as JSON text; read a field with value::JSON ->> 'torch'
FROM _facts
LEFT JOIN _processes USING (process_id)
