-- Each block once for every side that it belongs to. `kind` says what the sides are.
CREATE MACRO _on_sides(blocks, kind, sides) AS TABLE
SELECT b.*, n.name AS side
FROM query_table(blocks) b
JOIN _modules m USING (process_id, module)
JOIN _modules_by_name(sides) n ON n.module = m.module AND n.module_class IS NOT DISTINCT FROM m.module_class
WHERE kind = 'module'
UNION ALL
SELECT b.*, side
FROM query_table(blocks) b, (SELECT unnest(sides) AS side)
WHERE CASE kind WHEN 'op' THEN _is_op(op, [side]) WHEN 'dtype' THEN dtype = side WHEN 'category' THEN category = side END
