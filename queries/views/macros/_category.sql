-- A block's label, numbered as in schema.CATEGORIES, or else what its site implies.
CREATE MACRO _category(label, implied) AS
CASE label
    WHEN 1 THEN 'parameter' WHEN 2 THEN 'gradient' WHEN 3 THEN 'optimizer_state' WHEN 4 THEN 'buffer'
    WHEN 5 THEN 'activation' WHEN 6 THEN 'communication' WHEN 7 THEN 'workspace' WHEN 8 THEN 'temporary'
    ELSE coalesce(implied, 'unknown')
END
