-- A row if any module has the name.
SELECT 1 AS found FROM _modules_by_name([$name::VARCHAR]) LIMIT 1
