CREATE MACRO _place_kind(ordinal) AS CASE ordinal WHEN -1 THEN 'cpu' WHEN -2 THEN 'pinned' ELSE 'gpu' END
