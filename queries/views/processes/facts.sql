-- One row per process and fact about it, such as `versions`, `settings` or `allocator`.
CREATE VIEW facts AS
SELECT
    process_id, host, rank,
    key,  -- the fact's name
    value  -- JSON text; take it apart with value::JSON ->> 'torch'
FROM _facts
LEFT JOIN _processes USING (process_id)
