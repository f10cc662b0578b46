CREATE MACRO _device_name(ordinal) AS
CASE ordinal WHEN -1 THEN 'cpu' WHEN -2 THEN 'pinned' ELSE 'cuda:' || ordinal END
