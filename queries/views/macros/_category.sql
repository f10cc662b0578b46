-- A block's label, numbered as in schema.CATEGORIES, or else what its site implies. The recorder calls
-- anything temporary that does not outlive its forward pass, which says less than a site that knows its purpose.
CREATE MACRO _category(label, implied) AS
CASE label
    WHEN 1 THEN 'parameter' WHEN 2 THEN 'gradient' WHEN 3 THEN 'optimizer_state' WHEN 4 THEN 'buffer'
    WHEN 5 THEN 'activation' WHEN 6 THEN 'communication' WHEN 7 THEN 'workspace'
    WHEN 8 THEN if(implied IN ('parameter', 'communication'), implied, 'temporary')
    ELSE coalesce(implied, 'unknown')
END
