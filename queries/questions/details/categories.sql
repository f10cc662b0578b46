-- What the selected blocks are for on each selected device, and how much of them has no known dtype or shape.
SELECT
    gpu_id, category, sum(bytes) AS bytes, sum(if(dtype IS NULL, bytes, 0)) AS without_dtype,
    sum(if(shape IS NULL, bytes, 0)) AS without_shape
FROM _live_blocks
WHERE _at_moment() AND _selected_block()
GROUP BY ALL
ORDER BY bytes DESC, category
